from earspan.cli.app import main

main()

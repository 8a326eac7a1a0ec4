"""The shape of the package: its imports, its registry and its options."""

import inspect
from dataclasses import KW_ONLY, dataclass
from graphlib import TopologicalSorter

import grimp
import pytest
import typer
from known import boxcars, measure
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.signatures import with_options
from earspan.options import Number, Numbers, Options, Values, argument, function_of, option
from earspan.registry import ANALYSES, load, name_of


def test_no_files_import_each_other_even_for_types():
    graph = grimp.build_graph("earspan", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises on a cycle, and names it
    assert order.index("earspan.errors") < order.index("earspan.cli.app")


@pytest.mark.parametrize("kind", ANALYSES)
def test_every_registered_part_exists(kind):
    analysis = ANALYSES[kind]
    assert load(analysis.result).kind == kind
    assert getattr(earspan, name_of(analysis.function)) is load(analysis.function)
    assert callable(load(analysis.figures).plot)


def test_a_users_subclass_has_its_figures_and_report(tmp_path):
    class Mine(earspan.WindowsResult):
        def finding(self):
            return "My own finding."

    result = Mine(measure(boxcars(), segments=48).dataset).at_threshold(0.6)
    earspan.write_report(result, tmp_path / "report.html")
    assert "My own finding." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_one_declaration_serves_a_function_and_its_command():
    @dataclass(frozen=True)
    class Declared(Options):
        name: str = argument(Values(), "Who.")
        _: KW_ONLY
        gains: tuple = option((1, 2), Numbers(Number(0, 9)), "How loud.")

    @function_of(Declared)
    def function(options):
        """Say it."""
        return options.name, options.gains

    app = typer.Typer()
    app.command()(with_options(Declared)(lambda **given: print(function(**given))))
    assert list(inspect.signature(function).parameters) == ["name", "gains"]
    assert "gains: How loud." in function.__doc__
    assert function("a", gains=3) == ("a", (3.0,))
    assert CliRunner().invoke(app, ["a"]).output == "('a', (1.0, 2.0))\n"
    assert CliRunner().invoke(app, ["a", "--gains", "4, 5"]).output == "('a', (4.0, 5.0))\n"
    with pytest.raises(EarspanError, match="Each of gains must be a number from 0 to 9"):
        function("a", gains=[10])

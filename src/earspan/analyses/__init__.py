"""The analyses. Each has its options, one public function and a result."""

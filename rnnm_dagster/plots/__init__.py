"""Charts: each is described once, and drawn as SVG or by matplotlib."""

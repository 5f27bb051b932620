"""From logs of sends and events to each campaign's customers, by risk-set matching."""

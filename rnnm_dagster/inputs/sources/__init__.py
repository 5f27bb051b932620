"""Where rows come from: files, folders of parts and queries."""

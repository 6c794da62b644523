"""Where the views live: LanceDB, Redis and the memory of each reader."""

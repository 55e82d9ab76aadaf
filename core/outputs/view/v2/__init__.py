"""View algorithm 2: algorithm 1, with a layer for one large site, single values of long lists and fewer rounds."""

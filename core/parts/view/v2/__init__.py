"""View algorithm 2: algorithm 1, with a layer for one large site and with single values of long lists."""

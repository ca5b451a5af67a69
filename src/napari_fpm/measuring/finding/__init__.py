"""The two ways of outlining the cells in one window: by the network, and by a threshold."""

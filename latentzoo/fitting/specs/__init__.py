"""The specification of each classifier that is one model: its checks, its sizes and its statement."""

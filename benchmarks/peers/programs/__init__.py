"""A script for each optional peer. They import nothing of ours but `exchange`."""

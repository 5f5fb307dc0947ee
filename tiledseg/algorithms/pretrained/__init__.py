"""The arithmetic around a pretrained network: its windows, and the use of its features."""

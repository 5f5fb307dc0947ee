"""Making any pretrained network give a token for each cell of a picture, or refusing it.

Apart from `preparation`, these modules import torch, so import them only when a network is run.
"""

CELL = 16
"""The side, in pixels, of the square that one token describes."""

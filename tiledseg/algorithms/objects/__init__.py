"""Objects mode: minimax distances and seeded spanning forests on the pixel grid."""

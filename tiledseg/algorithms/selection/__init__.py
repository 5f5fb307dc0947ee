"""From features to representatives: the embedding and novelty selection."""

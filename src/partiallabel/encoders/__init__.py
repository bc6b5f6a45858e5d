"""From examples to tensors and features: preprocessing, networks, backbones and the cache."""

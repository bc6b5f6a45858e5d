"""Networks, pretrained backbones, and the cache of their features.

Only `networks`, `stack`, `image_models`, `text_models` and `onnx` import torch when they load.
"""

"""python torch_features.py SOURCE IMAGES.npy...: PyTorch's features, saved beside the images."""

import sys

import numpy as np
import torch
import transformers

source, *files = sys.argv[1:]
if source.startswith("timm/"):
    import timm

    model = timm.create_model(f"hf-hub:{source}", pretrained=True, num_classes=0)
    moments = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
else:
    model = transformers.AutoModel.from_pretrained(source)
    processor = transformers.ImageProcessingMixin.get_image_processor_dict(source)[0]
    moments = processor["image_mean"], processor["image_std"]
for file in files:
    x = torch.tensor((np.load(file) - moments[0]) / moments[1]).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        if "vit" in source:
            found = model.eval()(x, interpolate_pos_encoding=True).last_hidden_state[:, 0]
        elif "dinov2" in source:
            tokens = model.eval()(x).last_hidden_state
            found = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        else:
            found = model.eval()(x)
            found = getattr(found, "pooler_output", found).flatten(1)
    np.save(file.removesuffix(".npy") + "-features.npy", found.numpy())

"""ResNet-50 on ImageNet, with the 90-epoch recipe of torchvision's first weights.

    regulax run experiments/imagenet_resnet50.py      # 3 runs of 90 epochs, for GPUs

This file has not been run on ImageNet, only on a small made-up folder of its layout.

Papers test on ILSVRC 2012's validation images, so link them as the test split, in class folders:

    mkdir $REGULAX_DATA/imagenet_train_test
    ln -s /path/to/train $REGULAX_DATA/imagenet_train_test/train
    ln -s /path/to/val $REGULAX_DATA/imagenet_train_test/test

Decoded, they take 262 GB in $REGULAX_CACHE. If a batch of 256 does not fit the GPU,
`rx.Training(accumulate=8)` takes it in eight slices. Batch norm sees 32 images either way, as on
each of the eight GPUs of the original.

Where it departs from torchvision's protocol:

- Each image is stored once, as its central square at 256 x 256 pixels. Training crops are cut from
  that square and not from the original: they never show the ends of the longer side, their area is
  a share of the square's, and small ones are blurrier.
- Evaluation sees the central 224 x 224 pixels of that square. That is the usual crop, up to a shift
  of less than a pixel.
- Images are turned upright by their EXIF orientation, which torchvision ignores.
- Inputs are standardized by the stored training images, and not by torchvision's constants.
- The last layer starts from Glorot's distribution and a bias of 0, and the convolutions from He's.
  torchvision differs in the last layer.
- Running statistics follow the whole batch, and not one GPU's, and adapt faster in the first steps.
- An epoch's last batch is filled up with its first images. Only top-1 accuracy is reported.

He et al. 2016 differ from both: they stride in a bottleneck's first convolution, jitter scale and
colour in other ways, and lower the rate at plateaus. Goyal et al. 2017 lower it at epoch 80 too,
start each block's last scale at 0, and do not decay the norms.
"""

import regulax as rx

STORED, SEEN = 256, 224


class Crops(rx.RandomResizedCrop):
    """Shows the model 224 pixels: a random crop in training, and the centre in evaluation."""

    def on_batch(self, batch, key):
        return batch._replace(inputs=self.crops(batch.inputs, key, (SEEN, SEEN)))

    def predict(self, model, inputs):
        margin = (STORED - SEEN) // 2
        return model(inputs[:, margin:-margin, margin:-margin])


study = rx.Study(
    data=rx.Data(
        "imagenet_train_test",
        image_size=STORED,
        fit="crop",
        color="rgb",
        validation=0,
        copies="keep",
    ),
    model=rx.models.ResNet50(),
    training=rx.Training(
        rx.SGD(0.1, momentum=0.9, schedule=rx.StepDecay((30, 60))), epochs=90, batch_size=256
    ),
    arms={
        "standard": (
            Crops(),
            rx.Flip(),
            rx.GhostBatchNorm(size=32, momentum=0.9, epsilon=1e-5),
            # Their decay of 1e-4 is added to the gradient, which is L2 of half that strength.
            rx.L2(5e-5, biases=True, norms=True),
        )
    },
    seeds=3,
)

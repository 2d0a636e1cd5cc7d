from . import models as models, testing as testing
from .api import estimate as estimate, finalize as finalize, run as run, score as score
from .config.base import hyper as hyper
from .config.layout import Layout as Layout
from .config.ranges import Choice as Choice, LogUniform as LogUniform, Uniform as Uniform
from .data import Data as Data
from .deploy.predictors import (
    Classifier as Classifier,
    Predictor as Predictor,
    Regressor as Regressor,
    load as load,
)
from .devices.steps import Steps as Steps
from .errors import InputError as InputError
from .execution.events import Event as Event
from .models.sites import Site as Site, site as site
from .regularizers.base import (
    Batch as Batch,
    Decision as Decision,
    Pass as Pass,
    Regularizer as Regularizer,
    Task as Task,
    Weights as Weights,
)
from .regularizers.normalization import Normalization as Normalization
from .regularizers.placement import SiteRegularizer as SiteRegularizer
from .regularizers.weights import WeightRegularizer as WeightRegularizer
from .report import Results as Results, read as read
from .study.arms import (
    Arm as Arm,
    add_one as add_one,
    factorial as factorial,
    leave_one_out as leave_one_out,
    sweep as sweep,
)
from .study.study import Study as Study
from .training.evaluation import Measure as Measure, Trained as Trained
from .training.metrics import Metric as Metric
from .training.optimization import (
    SGD as SGD,
    Adam as Adam,
    Constant as Constant,
    Exponential as Exponential,
    InverseTime as InverseTime,
    Optax as Optax,
    Optimizer as Optimizer,
    Schedule as Schedule,
    StepDecay as StepDecay,
    Training as Training,
    WarmupCosine as WarmupCosine,
)

__version__: str

# The catalogue. `make docs` writes the rest of this file.
from .regularizers.averaging import EMA as EMA, SWA as SWA, MeanTeacher as MeanTeacher
from .regularizers.colour import (
    AugMix as AugMix,
    ColorJitter as ColorJitter,
    RandAugment as RandAugment,
    TrivialAugment as TrivialAugment,
)
from .regularizers.dropout import (
    ChannelDropout as ChannelDropout,
    ConcreteDropout as ConcreteDropout,
    Dropout as Dropout,
    GaussianDropout as GaussianDropout,
    MCDropout as MCDropout,
)
from .regularizers.early_stopping import EarlyStopping as EarlyStopping
from .regularizers.fine_tuning import (
    L2SP as L2SP,
    LayerDecay as LayerDecay,
    LoRA as LoRA,
    Mixout as Mixout,
    ProbeFirst as ProbeFirst,
    WiseFT as WiseFT,
)
from .regularizers.geometry import (
    Affine as Affine,
    Crop as Crop,
    CropBank as CropBank,
    Flip as Flip,
    RandomResizedCrop as RandomResizedCrop,
)
from .regularizers.gradients import SAM as SAM, JacobianPenalty as JacobianPenalty
from .regularizers.losses import (
    ClassWeights as ClassWeights,
    EarlyLearning as EarlyLearning,
    FocalLoss as FocalLoss,
    KLSparsity as KLSparsity,
    LabelSmoothing as LabelSmoothing,
)
from .regularizers.mixing import (
    CutMix as CutMix,
    Cutout as Cutout,
    ManifoldMixup as ManifoldMixup,
    Mixup as Mixup,
)
from .regularizers.noise import (
    DropBlock as DropBlock,
    InputNoise as InputNoise,
    StochasticDepth as StochasticDepth,
)
from .regularizers.normalization import (
    BatchNorm as BatchNorm,
    GhostBatchNorm as GhostBatchNorm,
    GroupNorm as GroupNorm,
    LayerNorm as LayerNorm,
    NoNormalization as NoNormalization,
    ReestimateStatistics as ReestimateStatistics,
)
from .regularizers.weights import (
    L1 as L1,
    L2 as L2,
    MaxNorm as MaxNorm,
    SpectralNorm as SpectralNorm,
    WeightDecay as WeightDecay,
)

from . import models as models, testing as testing
from .deploy.classifier import Classifier as Classifier, load as load
from .config.base import hyper as hyper
from .config.ranges import Choice as Choice, LogUniform as LogUniform, Uniform as Uniform
from .data import Data as Data
from .errors import InputError as InputError
from .api import estimate as estimate, run as run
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
from .regularizers.selection import WeightRegularizer as WeightRegularizer
from .report import Results as Results, read as read
from .study.arms import Arm as Arm
from .study.arms import (
    add_one as add_one,
    factorial as factorial,
    leave_one_out as leave_one_out,
    sweep as sweep,
)
from .training.optimization import SGD as SGD, Adam as Adam, Optax as Optax, Optimizer as Optimizer
from .training.optimization import (
    Constant as Constant,
    Exponential as Exponential,
    InverseTime as InverseTime,
    Schedule as Schedule,
    StepDecay as StepDecay,
    WarmupCosine as WarmupCosine,
)
from .study.study import Study as Study
from .training.optimization import Training as Training
from .training.evaluation import Measure as Measure
from .training.metrics import Metric as Metric
from .training.evaluation import Trained as Trained
from .devices.steps import Steps as Steps

__version__: str

# The catalogue. `make catalogue` writes the rest of this file.
from .regularizers.averaging import EMA as EMA, SWA as SWA
from .regularizers.color_jitter import ColorJitter as ColorJitter
from .regularizers.concrete_dropout import ConcreteDropout as ConcreteDropout
from .regularizers.dropblock import DropBlock as DropBlock
from .regularizers.dropout import (
    ChannelDropout as ChannelDropout,
    Dropout as Dropout,
    GaussianDropout as GaussianDropout,
)
from .regularizers.early_learning import EarlyLearning as EarlyLearning
from .regularizers.early_stopping import EarlyStopping as EarlyStopping
from .regularizers.geometry import Affine as Affine, Crop as Crop, Flip as Flip
from .regularizers.input_noise import InputNoise as InputNoise
from .regularizers.jacobian import JacobianPenalty as JacobianPenalty
from .regularizers.losses import ClassWeights as ClassWeights, FocalLoss as FocalLoss
from .regularizers.max_norm import MaxNorm as MaxNorm
from .regularizers.mc_dropout import MCDropout as MCDropout
from .regularizers.mean_teacher import MeanTeacher as MeanTeacher
from .regularizers.mixing import (
    CutMix as CutMix,
    Cutout as Cutout,
    ManifoldMixup as ManifoldMixup,
    Mixup as Mixup,
)
from .regularizers.normalization import (
    BatchNorm as BatchNorm,
    GhostBatchNorm as GhostBatchNorm,
    GroupNorm as GroupNorm,
    LayerNorm as LayerNorm,
    NoNormalization as NoNormalization,
)
from .regularizers.penalties import L1 as L1, L2 as L2, WeightDecay as WeightDecay
from .regularizers.reestimation import ReestimateStatistics as ReestimateStatistics
from .regularizers.sam import SAM as SAM
from .regularizers.sparsity import KLSparsity as KLSparsity
from .regularizers.spectral_norm import SpectralNorm as SpectralNorm
from .regularizers.stochastic_depth import StochasticDepth as StochasticDepth
from .regularizers.targets import LabelSmoothing as LabelSmoothing
from .regularizers.trivial_augment import (
    RandAugment as RandAugment,
    TrivialAugment as TrivialAugment,
)

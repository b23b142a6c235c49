"""Everything that is needed to write a learner, a method or a policy, in one import.

`torch` is imported on first use, so a file that only declares options stays quick to load. These names are provisional,
and may change between releases.
"""

from sparring.envs.contract import Spaces
from sparring.experience.decisions import decisions
from sparring.experience.joint import joint_steps
from sparring.lazy import torch
from sparring.learners import losses
from sparring.learners.a2c import A2C, A2CUpdater
from sparring.learners.base.joint_on_policy import JointOnPolicyLearner, TeamCritic
from sparring.learners.base.off_policy import OffPolicyLearner, OffPolicyOptions, OffPolicyTrainer
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.contract import Experience, Learner, LearnerContext, Supports
from sparring.learners.ddpg import DDPG, DDPGTrainer
from sparring.learners.dqn import DQN, QLearning, QTrainer
from sparring.learners.happo import HAPPO
from sparring.learners.maddpg import MADDPG
from sparring.learners.mappo import MAPPO
from sparring.learners.mmd import MMD, MMDUpdater
from sparring.learners.modules.batches import ActorBatch, NetworkBatch, PolicyBatch, QBatch
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.mixer import Mixer
from sparring.learners.modules.policy_updater import OnPolicyOptions, PolicyUpdater
from sparring.learners.modules.q_critics import QCritic
from sparring.learners.modules.trainable_net import TrainableMLP, TrainableNet, WeightMode, gradient_step
from sparring.learners.ppo import PPO, PPOUpdater
from sparring.learners.qmix import QMIX
from sparring.learners.sac import SAC, SACTrainer
from sparring.learners.td3 import TD3
from sparring.methods.contract import Method, Metric
from sparring.methods.jobs import Amount, Evaluation, JobOutcome, Training
from sparring.methods.responding import Responding
from sparring.methods.sided import Sided
from sparring.ops.devices import to_array, to_tensor
from sparring.ops.returns import gae
from sparring.options import Options, option
from sparring.policies.contract import Actor, ActorContext, Policy, SeatActor, StepView
from sparring.policies.lineups import Lineups
from sparring.policies.network_policy import NetworkPolicy
from sparring.replay.replay_buffer import ReplayBuffer

__all__ = [
    "A2C",
    "DDPG",
    "DQN",
    "HAPPO",
    "MADDPG",
    "MAPPO",
    "MMD",
    "PPO",
    "QMIX",
    "SAC",
    "TD3",
    "A2CUpdater",
    "Actor",
    "ActorBatch",
    "ActorContext",
    "Amount",
    "Checkpointable",
    "DDPGTrainer",
    "Evaluation",
    "Experience",
    "JobOutcome",
    "JointOnPolicyLearner",
    "Learner",
    "LearnerContext",
    "Lineups",
    "MMDUpdater",
    "Method",
    "Metric",
    "Mixer",
    "NetworkBatch",
    "NetworkPolicy",
    "OffPolicyLearner",
    "OffPolicyOptions",
    "OffPolicyTrainer",
    "OnPolicyLearner",
    "OnPolicyOptions",
    "Options",
    "PPOUpdater",
    "Policy",
    "PolicyBatch",
    "PolicyUpdater",
    "QBatch",
    "QCritic",
    "QLearning",
    "QTrainer",
    "ReplayBuffer",
    "Responding",
    "SACTrainer",
    "SeatActor",
    "Sided",
    "Spaces",
    "StepView",
    "Supports",
    "TeamCritic",
    "TrainableMLP",
    "TrainableNet",
    "Training",
    "WeightMode",
    "decisions",
    "gae",
    "gradient_step",
    "joint_steps",
    "losses",
    "option",
    "to_array",
    "to_tensor",
    "torch",
]

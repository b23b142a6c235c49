"""The settings of the race on Pong, shared by its runners."""

GAME = "ALE/Pong-v5"
ENVS, STEPS, EPOCHS, MINIBATCHES = 16, 32, 1, 2
BATCH = ENVS * STEPS
#: The network of Mnih et al. (2015), with one encoder for the actor and the critic.
CHANNELS, HIDDEN = (32, 64, 64), 512
LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY, MAX_GRAD_NORM = 2.5e-4, 0.99, 0.95, 0.1, 0.01, 0.5

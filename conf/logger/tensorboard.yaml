format: tensorboard

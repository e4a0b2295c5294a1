"""The joint model of latent marker trajectories and the hazard, by full maximum likelihood."""

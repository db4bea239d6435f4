"""EM and Gibbs for the latent classification model."""

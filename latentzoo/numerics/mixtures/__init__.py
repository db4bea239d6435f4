"""The Gaussian classifier and the mixture classifiers, which share one conjugate block.

    shared_precision ~ Wishart(dof, scatter^-1)
    precision[c] ~ Wishart(nu, shared_precision / nu)            nu = p + 1 + pooling
    mean[c] ~ Normal(centre[parent of c], (shrinkage precision[c])^-1)
    centre ~ Normal(0, centre_sd^2)

They differ in which classes may use a component, and in which centre it gathers round.
"""

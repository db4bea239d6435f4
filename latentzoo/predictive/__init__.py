"""What is done with draws, written once for every model: probabilities, decisions, typicality, imputation."""

"""The input layer: any table in, checked and standardised arrays out."""

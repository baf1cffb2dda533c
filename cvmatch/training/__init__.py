"""Training models of your own. `recipe.read_recipe` and `run.train` are public."""

"""What a fitted joint model says of its subjects, and how well it fits them."""

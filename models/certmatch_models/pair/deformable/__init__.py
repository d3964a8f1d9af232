"""A smooth, invertible warp between two views, with an error radius at every place."""

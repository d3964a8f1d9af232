"""Is a match right? The certificate says only that it is stable."""

"""The HTTP service of `partiallabel serve`. `app` has its routes, and `service` its answers."""

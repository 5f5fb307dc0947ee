"""From the representatives' scores to each pixel's class."""

"""Newton's method, quadrature, spline bases and SIMD lanes, on plain arrays."""

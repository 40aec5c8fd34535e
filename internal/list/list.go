// Package list has the few operations on slices that the standard library lacks.
package list

import "slices"

// Filter returns a new slice of the values to keep.
func Filter[S ~[]T, T any](values S, keep func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(values), func(v T) bool { return !keep(v) })
}

// AppendNew appends those of the values that a slice does not hold yet.
func AppendNew[T comparable](to []T, values ...T) []T {
	for _, v := range values {
		if !slices.Contains(to, v) {
			to = append(to, v)
		}
	}
	return to
}

// Overlap reports whether two slices have a value in common.
func Overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(v T) bool { return slices.Contains(b, v) })
}

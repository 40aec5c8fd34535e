package githubapi

import (
	"fmt"
	"iter"

	"github.com/google/go-github/v62/github"
)

const (
	pageSize = 100 // the most that GitHub gives
	maxPages = 200
)

// Page fetches one page of a list.
type Page[T any] func(github.ListOptions) ([]T, *github.Response, error)

// Each yields the items of a list, and fetches a page only when it is needed.
// An error ends the sequence, so a cut list is never taken for a whole one.
func Each[T any](fetch Page[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		page := github.ListOptions{PerPage: pageSize}
		for range maxPages {
			items, resp, err := fetch(page)
			if err != nil {
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			switch {
			case resp.NextPage != 0:
				page.Page = resp.NextPage
			case len(items) == pageSize:
				// A full page keeps its ETag when the list grows, so its
				// cached Link header may hide a new page.
				page.Page = max(page.Page, 1) + 1
			default:
				return
			}
		}
		yield(none, fmt.Errorf("GitHub lists more than %d items, which is the most that Nightjar reads", maxPages*pageSize))
	}
}

// All returns every item of a list.
func All[T any](fetch Page[T]) ([]T, error) {
	var all []T
	for item, err := range Each(fetch) {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

package githubapi

import (
	"context"
	"fmt"
	"net/http"

	"nightjar/internal/checklist"
)

// Check is the outcome of one test of the set-up.
type Check struct {
	Name   string
	Detail string // what was found, if all is well
	Err    error  // what is wrong and what to do about it
}

// Record adds checks to a list, and reports whether the first passed, on which the others rest.
func Record(list checklist.List, checks []Check) bool {
	const remedy = "check forge.api_url, the network and any proxy, and try again"
	for _, c := range checks {
		if c.Err != nil {
			list.Add(checklist.Worded(c.Name, c.Err.Error(), remedy))
		} else {
			list.Pass(c.Name, "%s", c.Detail)
		}
	}
	return len(checks) > 0 && checks[0].Err == nil
}

// MayWrite tests a write permission without using it. It posts an empty
// object to an endpoint of the repository that requires fields: GitHub looks
// at the permission first, so 422 means that it was there.
func (c *Client) MayWrite(ctx context.Context, permission, endpoint string) Check {
	check := Check{Name: "GitHub permission: " + permission}
	req, err := c.NewRequest(http.MethodPost, "repos/"+c.FullName()+"/"+endpoint, struct{}{})
	if err == nil {
		_, err = c.Do(ctx, req, nil)
	}
	switch Status(err) {
	case http.StatusUnprocessableEntity:
		check.Detail = "write"
	case http.StatusForbidden, http.StatusNotFound:
		check.Err = fmt.Errorf("the credential lacks it on %s; grant %s: read and write", c.FullName(), permission)
	default:
		check.Err = err
	}
	return check
}

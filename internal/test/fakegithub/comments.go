package fakegithub

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Comment is a comment as a test sees it.
type Comment struct {
	ID           int64
	Author, Body string
	Created      time.Time
}

type comment struct {
	Comment
	number  int
	updated time.Time
}

// Say comments as a person. A number that no pull request has is an issue's.
func (s *Server) Say(number int, author, body string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.say(number, author, body).ID
}

// EditComment changes a comment as any writer can, which leaves its author as it was.
func (s *Server) EditComment(id int64, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.comment(id)
	c.Body, c.updated = body, s.now()
}

// Comments returns the comments on a pull request, the oldest first.
func (s *Server) Comments(number int) []Comment {
	s.mu.Lock()
	defer s.mu.Unlock()
	var comments []Comment
	for _, c := range s.commentsOn(number) {
		comments = append(comments, c.Comment)
	}
	return comments
}

func (s *Server) say(number int, author, body string) *comment {
	c := &comment{Comment{s.nextID(), author, body, s.now()}, number, s.now()}
	s.comments = append(s.comments, c)
	s.record("comment #%d: %s", number, body)
	return c
}

func (s *Server) comment(id int64) *comment {
	if i := slices.IndexFunc(s.comments, func(c *comment) bool { return c.ID == id }); i >= 0 {
		return s.comments[i]
	}
	return nil
}

func (s *Server) commentsOn(number int) []*comment {
	return slices.DeleteFunc(slices.Clone(s.comments), func(c *comment) bool { return c.number != number })
}

// association makes everyone a member, whatever they may do, but for the App.
func association(login string) string {
	if login == App {
		return "NONE"
	}
	return "MEMBER"
}

func (s *Server) renderComment(c *comment) object {
	kind := "pull"
	if c.number > len(s.pulls) {
		kind = "issues"
	}
	return object{
		"id": c.ID, "node_id": fmt.Sprint("IC_", c.ID), "body": c.Body, "user": s.user(c.Author), "author_association": association(c.Author),
		"url": s.api("/issues/comments/%d", c.ID), "issue_url": s.api("/issues/%d", c.number),
		"html_url":   s.web("/%s/%d#issuecomment-%d", kind, c.number, c.ID),
		"created_at": c.Created, "updated_at": c.updated,
	}
}

func (s *Server) listAllComments(c call) reply {
	since, _ := time.Parse(time.RFC3339, c.URL.Query().Get("since"))
	comments := slices.DeleteFunc(slices.Clone(s.comments), func(c *comment) bool { return c.updated.Before(since) })
	if c.URL.Query().Get("sort") == "updated" {
		slices.SortStableFunc(comments, func(a, b *comment) int { return a.updated.Compare(b.updated) })
	}
	// GitHub ignores the direction unless the order is named.
	if c.URL.Query().Has("sort") && c.URL.Query().Get("direction") == "desc" {
		slices.Reverse(comments)
	}
	return paged(c, "", comments, s.renderComment)
}

func (s *Server) listComments(c call) reply {
	p := s.pull(c.number("issue_number"))
	if p == nil {
		return notFound
	}
	return paged(c, "", s.commentsOn(p.Number), s.renderComment)
}

func (s *Server) createComment(c call) reply {
	var in struct{ Body string }
	c.decode(&in)
	p := s.pull(c.number("issue_number"))
	if p == nil {
		return notFound
	}
	if p.locked {
		return refuse(http.StatusForbidden, "Unable to create comment because issue is locked.")
	}
	if tooLong("", in.Body) {
		return invalid("IssueComment", "Body is too long (maximum is 65536 characters)")
	}
	return created(s.renderComment(s.say(p.Number, c.actor.login, in.Body)))
}

func (s *Server) updateComment(c call) reply {
	var in struct{ Body string }
	c.decode(&in)
	old := s.comment(c.number("comment_id"))
	if old == nil {
		return notFound
	}
	if tooLong("", in.Body) {
		return invalid("IssueComment", "Body is too long (maximum is 65536 characters)")
	}
	old.Body, old.updated = in.Body, s.now()
	s.record("recomment #%d: %s", old.number, in.Body)
	return ok(s.renderComment(old))
}

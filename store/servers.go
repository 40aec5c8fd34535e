package store

import "nightjar/tuner"

// Servers is how the arms of one recipe are started.
type Servers struct {
	Control   *tuner.Recipe `json:"control,omitempty"` // nil where it is the subject's recipe, or there is none
	Candidate tuner.Recipe  `json:"candidate"`
}

// NoteServers keeps what a report needs of a match to spell both command lines.
func (a *Attempt) NoteServers(c *Candidate, m tuner.Match) {
	trim := func(r tuner.Recipe) tuner.Recipe {
		return tuner.Recipe{
			Key: r.Key, Engine: r.Engine, Image: r.Image, Serve: r.Serve, Settings: r.Settings, ByPoint: r.ByPoint,
		}
	}
	servers := Servers{Candidate: trim(m.Candidate)}
	s := a.Subject(m.Candidate.Key)
	if m.Control.Key != "" && (s == nil || s.Recipe.Fingerprint != m.Control.Fingerprint || m.New()) {
		servers.Control = new(trim(m.Control))
	}
	if c.Servers == nil {
		c.Servers = map[tuner.Key]Servers{}
	}
	c.Servers[m.Candidate.Key] = servers
}

// Arms returns the recipes that a trial of a candidate starts. Either is nil where there is none, or no record of it.
func (a *Attempt) Arms(c *Candidate, t *Trial) (control, candidate *tuner.Recipe) {
	key := t.Key
	if t.Candidate.Recipe != nil {
		key = t.Candidate.Recipe.Key
	}
	servers, noted := c.Servers[key]
	if noted {
		candidate = &servers.Candidate
	}
	if c.Over > 0 {
		if bumped, ok := a.Candidates[c.Over-1].Servers[key]; ok {
			return &bumped.Candidate, candidate
		}
		return nil, candidate
	}
	switch s := a.Subject(t.Key); {
	case t.Alone:
	case servers.Control != nil:
		control = servers.Control
	case s != nil:
		control = &s.Recipe
	}
	return control, candidate
}

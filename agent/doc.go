// Package agent runs nights and attempts.
//
// One loop steps every attempt that is due. A step saves its intent, acts,
// then saves the result, and can find its own earlier effect by a key: a
// branch name, a job key or a comment marker. So a restart at any instant
// resumes with nothing lost and nothing done twice.
package agent

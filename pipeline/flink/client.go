package flink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	triggerPoll    = 250 * time.Millisecond
	largestAnswer  = 64 << 20
)

// Client talks to the REST API of a Flink cluster, 1.20 or 2.x.
type Client struct {
	// URL is the cluster's address.
	URL *url.URL
	// named is the job in the address, as it is on a page of Flink's web UI.
	named string
}

var jobID = regexp.MustCompile(`[0-9a-f]{32}`)

// NewClient takes host:port, a URL, or the address of a job's page. It does not connect.
func NewClient(address string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the address of Flink must be like http://localhost:8081")
	}
	c := &Client{URL: u, named: jobID.FindString(u.Fragment)}
	if base, rest, ok := strings.Cut(u.Path, "/jobs/"); ok && jobID.MatchString(rest) {
		u.Path, c.named = base, jobID.FindString(rest)
	}
	u.Fragment, u.RawQuery = "", ""
	return c, nil
}

func (c *Client) get(ctx context.Context, path string, answer any) error {
	return c.do(ctx, http.MethodGet, path, nil, answer)
}

func (c *Client) do(ctx context.Context, method, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL.String(), "/")+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("no answer from Flink at %s: %w\nhelp: check that the cluster is up, and that this is its REST address (port 8081 by default)", c.URL.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, largestAnswer))
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal struct{ Errors []string }
		if decoder.Decode(&refusal) != nil || len(refusal.Errors) == 0 {
			return fmt.Errorf("%s answers %s"+wrongAddress, c.URL.Host, response.Status)
		}
		return fmt.Errorf("refused by Flink: %s", rootCause(refusal.Errors[len(refusal.Errors)-1]))
	}
	if err := decoder.Decode(answer); ctx.Err() != nil && err != nil {
		return fmt.Errorf("no whole answer from Flink at %s: %w", c.URL.Host, ctx.Err())
	} else if err != nil {
		return c.notFlink(err)
	}
	return nil
}

const wrongAddress = "\nhelp: give the address of Flink's web UI, by default port 8081"

func (c *Client) notFlink(why error) error {
	return fmt.Errorf("%s does not answer as Flink does: %w"+wrongAddress, c.URL.Host, why)
}

var exceptionName = regexp.MustCompile(`^(?:[a-z]\w*\.)+`)

// rootCause returns the innermost message of a Java stack trace.
func rootCause(trace string) string {
	const mark = "Caused by: "
	if i := strings.LastIndex(trace, mark); i >= 0 {
		trace = trace[i+len(mark):]
	}
	line, _, _ := strings.Cut(strings.TrimPrefix(trace, "<Exception on server side:\n"), "\n")
	return exceptionName.ReplaceAllString(strings.TrimSpace(line), "")
}

// JobInfo is a job of a cluster.
type JobInfo struct {
	ID    string `json:"jid"`
	Name  string `json:"name"`
	State string `json:"state"`
	Start int64  `json:"start-time"`
}

func (j JobInfo) ended() bool {
	return j.State == "FINISHED" || j.State == "CANCELED" || j.State == "FAILED"
}

func (c *Client) jobs(ctx context.Context) ([]JobInfo, error) {
	var overview struct{ Jobs []JobInfo }
	err := c.get(ctx, "/jobs/overview", &overview)
	if err == nil && (overview.Jobs == nil || slices.ContainsFunc(overview.Jobs, func(j JobInfo) bool { return j.ID == "" || jobID.FindString(j.ID) != j.ID })) {
		return nil, c.notFlink(errors.New("that is no list of jobs"))
	}
	return overview.Jobs, err
}

// Runs reports whether the cluster has a job of that name that has not ended.
func (c *Client) Runs(ctx context.Context, name string) (bool, error) {
	all, err := c.jobs(ctx)
	return slices.ContainsFunc(all, func(j JobInfo) bool { return j.Name == name && !j.ended() }), err
}

// Find returns the job of that id or name. Without either it takes the one in the client's
// address, or else the only job. Jobs that have ended count only if no other does.
func (c *Client) Find(ctx context.Context, name string) (JobInfo, error) {
	all, err := c.jobs(ctx)
	if err != nil {
		return JobInfo{}, err
	}
	if name == "" {
		name = c.named
	}
	jobs := slices.DeleteFunc(slices.Clone(all), func(j JobInfo) bool { return name != "" && j.ID != name && j.Name != name })
	if live := slices.DeleteFunc(slices.Clone(jobs), JobInfo.ended); len(live) > 0 {
		jobs = live
	}
	problem := "has several jobs"
	switch {
	case len(jobs) == 1:
		return jobs[0], nil
	case len(all) == 0:
		return JobInfo{}, fmt.Errorf("the cluster at %s has no jobs", c.URL.Host)
	case len(jobs) == 0:
		jobs, problem = all, fmt.Sprintf("has no job %q", name)
	}
	var list strings.Builder
	for _, j := range jobs {
		fmt.Fprintf(&list, "\n  %s  %-10s  %q", j.ID, j.State, j.Name)
	}
	return JobInfo{}, fmt.Errorf("the cluster at %s %s:%s\nhelp: name one with --job", c.URL.Host, problem, list.String())
}

// Savepoint takes a savepoint of a job, which goes on, and returns its path. An empty dir is the cluster's default.
func (c *Client) Savepoint(ctx context.Context, job, dir string) (string, error) {
	return c.trigger(ctx, job, "savepoints", "target-directory", dir)
}

// Stop ends a job with a savepoint, and returns its path. Event time is not drained, so the job can be resumed.
func (c *Client) Stop(ctx context.Context, job, dir string) (string, error) {
	return c.trigger(ctx, job, "stop", "targetDirectory", dir)
}

func (c *Client) trigger(ctx context.Context, job, action, dirKey, dir string) (string, error) {
	request := map[string]string{}
	if dir != "" {
		request[dirKey] = dir
	}
	body, _ := json.Marshal(request) // plain data
	var accepted struct {
		ID string `json:"request-id"`
	}
	if err := c.do(ctx, http.MethodPost, "/jobs/"+job+"/"+action, body, &accepted); err != nil {
		if dir == "" && strings.Contains(err.Error(), "savepoint") && strings.Contains(err.Error(), "is not set") {
			return "", errors.New("the cluster has no default folder for savepoints\nhelp: name one that it can write with --dir")
		}
		return "", err
	}
	for {
		var progress struct {
			Status    struct{ ID string }
			Operation struct {
				Location string
				Failure  struct {
					Trace string `json:"stack-trace"`
				} `json:"failure-cause"`
			}
		}
		err := c.get(ctx, "/jobs/"+job+"/savepoints/"+url.PathEscape(accepted.ID), &progress)
		if state := progress.Status.ID; err == nil && state != "IN_PROGRESS" && state != "COMPLETED" {
			err = fmt.Errorf("its status is %q", state)
		}
		switch {
		case err != nil:
			return "", fmt.Errorf("the savepoint was asked for, and how it went is not known: %w", err)
		case progress.Operation.Location != "":
			return progress.Operation.Location, nil
		case progress.Status.ID == "COMPLETED":
			return "", fmt.Errorf("the savepoint failed: %s", rootCause(progress.Operation.Failure.Trace))
		}
		select {
		case <-time.After(triggerPoll):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Package deploy holds the alert rules and the dashboard, and tests them against the
// metrics that a cluster serves.
package deploy

package cache

import "context"

type plansKey struct{}

// WithPlans lets the candidate that is built under ctx read and fill a solution's Plans.
// They travel in the context so that they pass through a candidate that wraps another.
func WithPlans(ctx context.Context, plans map[string][]byte) context.Context {
	return context.WithValue(ctx, plansKey{}, plans)
}

// Plans returns the map that WithPlans gave, or else one that nobody reads.
func Plans(ctx context.Context) map[string][]byte {
	if plans, ok := ctx.Value(plansKey{}).(map[string][]byte); ok {
		return plans
	}
	return map[string][]byte{}
}

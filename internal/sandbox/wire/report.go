package wire

// Report says what a sandbox has simulated since it started. Every list is sorted.
type Report struct {
	// Images were reported as running, with no program behind them.
	Images []string `json:"images,omitempty"`
	// Webhooks allowed every request and changed nothing.
	Webhooks []Webhook `json:"webhooks,omitempty"`
	// Conversions changed only the apiVersion.
	Conversions []Conversion `json:"conversions,omitempty"`
	// APIServices were available and served no resource.
	APIServices []string  `json:"apiServices,omitempty"`
	Warnings    []Warning `json:"warnings,omitempty"`
}

// Webhook is one admission webhook of a configuration.
type Webhook struct {
	Kind          string `json:"kind"`
	Configuration string `json:"configuration"`
	Name          string `json:"name"`
}

// Conversion is the conversion webhook of a CRD.
type Conversion struct {
	CRD string `json:"crd"`
	// Objects counts the distinct objects that went through the simulated webhook.
	Objects int `json:"objects"`
}

// Warning is a problem that the sandbox tolerated, or something that it could not do.
type Warning struct {
	// Object is a kind and a name, such as "Deployment shop/operator".
	Object  string `json:"object"`
	Message string `json:"message"`
}

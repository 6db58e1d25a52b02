package generated

import "encoding/json"

// Place says where a call is made, and for which item of a loop. The zero value is unknown, as in a record of release 0.1.0.
type Place struct {
	// Site is a digest of the call's position in the templates, and of the branches that lead to it.
	// It is empty for a call in a text that reaches "tpl" from the values.
	Site string `json:"site,omitempty"`
	// Items is a digest of the current item of each loop around the call, such as a tenant. It is empty outside loops.
	Items string `json:"items,omitempty"`
	// Unnamed is set if an item has no name, so that any edit of it changes Items.
	Unnamed bool `json:"unnamed,omitempty"`
}

// Cache is what a run stores of its random calls. Its JSON keys are part of the stored format.
type Cache struct {
	Results Results `json:"draws,omitempty"`
	// Places has the place of each random result, by Call.Key.
	Places       map[string]Place `json:"places,omitempty"`
	Placeholders []Placeholder    `json:"standIns,omitempty"`
}

// placesByText returns the place of each result by its text.
func (m Cache) placesByText() map[string]Place {
	places := map[string]Place{}
	for key, place := range m.Places {
		places[textOf(m.Results[key])] = place
	}
	return places
}

// lastPlace returns where the last run generated a result.
func (m *matcher) lastPlace(result json.RawMessage) Place { return m.lastPlaces[textOf(result)] }

func (p Place) isNamedItem() bool { return p.Items != "" && !p.Unnamed }

// isForAnotherItem reports whether the last run generated a text for another item of a loop than a call's, such as another tenant.
func (m *matcher) isForAnotherItem(c Call, text string) bool {
	was := m.lastPlaces[text]
	return was.isNamedItem() && c.Place.isNamedItem() && was.Items != c.Place.Items
}

// isNewItem reports whether a call is made for an item that has joined a loop whose passwords were all in this one value.
func (m *matcher) isNewItem(c Call, old string) bool {
	if m.TemplatesChanged {
		return false // The loop itself may be another.
	}
	showsOthers := false
	for text, was := range m.lastPlaces {
		if was.Items == c.Place.Items {
			return false
		}
		_, shown := findText(old, text)
		if shown && m.isForAnotherItem(c, text) {
			showsOthers = true
		}
	}
	return showsOthers
}

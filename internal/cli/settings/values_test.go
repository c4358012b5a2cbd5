package settings

import "testing"

func TestAChoiceCanBeLeftToTheProgram(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]Choice{"Auto": {}, "true": {Made: true, On: true}, "0": {Made: true}} {
		var got Choice
		if err := got.Decode(text); err != nil || got != want {
			t.Errorf("%q gave %+v, %v, want %+v", text, got, err, want)
		}
	}
	if new(Choice).Decode("maybe") == nil {
		t.Error(`"maybe" was accepted`)
	}
}

func TestANamespaceIsOnlyText(t *testing.T) {
	t.Parallel()
	for text, valid := range map[string]bool{"prod": true, "eu-1.shop_2:": true, "prod*": false, "{prod}": false, "my shop": false} {
		if err := new(Namespace).Decode(text); (err == nil) != valid {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

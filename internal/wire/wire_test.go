package wire

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

const (
	sampleHeader = `"id":"01a2aebc-c0fe-7225-bec3-b92e25645ffd","source":"urn:uuid:5b0d6f0e-3c55-4b9a-9d0c-7f1a4c2e8a61",` +
		`"consumer":"sell","sequence":"42","attempt":1`
	sampleFrame = `{"specversion":"1.0",` + sampleHeader + `,"type":"Sale","time":"2027-02-01T08:30:00.123456Z","data":{"A":"<&>","N":1e400}}`
	sampleBare  = `{"ID":42,"A":"<&>","N":1e400,"UpdateTime":"2027-02-01T08:30:00.123456Z"}`
)

var sample = Frame{
	Header: Header{
		ID: uuid.MustParse("01a2aebc-c0fe-7225-bec3-b92e25645ffd"), Source: uuid.MustParse("5b0d6f0e-3c55-4b9a-9d0c-7f1a4c2e8a61"),
		Consumer: "sell", Sequence: "42", Attempt: 1,
	},
	Type: "Sale", Time: time.Date(2027, 2, 1, 8, 30, 0, 123456000, time.UTC), Data: json.RawMessage(`{"A":"<&>","N":1e400}`),
}

var sampleReplies = map[string]Outcome{
	`"verdict":"applied"`:                  {Verdict: message.Applied},
	`"verdict":"applied","result":[1.0]`:   {Verdict: message.Applied, Result: json.RawMessage(`[1.0]`)},
	`"verdict":"rejected","reason":"full"`: {Verdict: message.Rejected, Reason: "full"},
	`"error":""`:                           {},
	`"error":"too old","dead":true`:        {Error: "too old", Dead: true},

	`"error":"too old","dead":true,"code":"below_horizon"`:  {Error: "too old", Dead: true, Code: BelowHorizon},
	`"error":"crashed","dead":true,"code":"killed_process"`: {Error: "crashed", Dead: true, Code: KilledProcess},
}

var bareSale = bare{consumer: "sell", messageType: "Sale"}

func TestIdentitiesAreWrittenAsDocumented(t *testing.T) {
	const database = `"urn:uuid:1952c210-80ad-412c-af2c-81f2b3afa7bc"`
	named, unpaired := sample, sample
	named.Database, unpaired.Pairing = uuid.MustParse("1952c210-80ad-412c-af2c-81f2b3afa7bc"), true
	for field, frame := range map[string]Frame{`"recipient":` + database: named, `"pairing":true`: unpaired} {
		for _, frame := range []Frame{frame, frame.BlankRevoke()} {
			text, err := cloudEvents{}.EncodeFrame(frame)
			read, unread := cloudEvents{}.DecodeFrame(text)
			if err != nil || unread != nil || !strings.Contains(string(text), field) || read.Header != frame.Header || read.Pairing != frame.Pairing {
				t.Errorf("%s should have %s, and reads as %+v: %v, %v", text, field, read, err, unread)
			}
		}
	}
	text, decline := "{"+sampleHeader+`,"responder":`+database+"}", Reply{Header: named.Header, Declined: true}
	if got, err := (cloudEvents{}).EncodeReply(decline); err != nil || string(got) != text {
		t.Errorf("got  %s, %v\nwant %s", got, err, text)
	}
	if got, err := (cloudEvents{}).DecodeReply([]byte(text)); err != nil || !reflect.DeepEqual(got, decline) {
		t.Errorf("%s reads as %+v, %v", text, got, err)
	}
}

func TestFramesAndRepliesAreWrittenAsDocumented(t *testing.T) {
	for want, codec := range map[string]Codec{sampleFrame: cloudEvents{}, sampleBare: bareSale} {
		if got, err := codec.EncodeFrame(sample); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
	for fields, outcome := range sampleReplies {
		text, reply := "{"+sampleHeader+","+fields+"}", Reply{Header: sample.Header, Outcome: outcome}
		if got, err := (cloudEvents{}).EncodeReply(reply); err != nil || string(got) != text {
			t.Errorf("got  %s, %v\nwant %s", got, err, text)
		}
		if got, err := (cloudEvents{}).DecodeReply([]byte(text)); err != nil || !reflect.DeepEqual(got, reply) {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
	}
}

func TestUnknownFieldsAndOtherZonesChangeNothing(t *testing.T) {
	text := strings.Replace(sampleFrame, `08:30:00.123456Z"`, `16:30:00.1234567+08:00","novelty":[{}]`, 1)
	if got, err := (cloudEvents{}).DecodeFrame([]byte(text)); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnUnknownCodeIsIgnored(t *testing.T) {
	for _, code := range []string{`"later"`, `"\u0000"`, `503`, `null`, `{"a":1}`} {
		got, err := (cloudEvents{}).DecodeReply([]byte("{" + sampleHeader + `,"error":"no","code":` + code + "}"))
		if err != nil || !reflect.DeepEqual(got.Outcome, Outcome{Error: "no"}) {
			t.Errorf("a reply with the code %s reads as %+v, %v", code, got.Outcome, err)
		}
	}
}

func TestAFrameThatPostgreSQLCouldNotStoreIsRefused(t *testing.T) {
	for from, to := range map[string]string{
		`"1.0"`: `"2.0"`, `01a2aebc`: `x`, `"Sale"`: `"Sa\u0000le"`, `"sell"`: `""`, `2027-`: `0000-`,
		`"attempt":1`: `"attempt":1e10`, `<&>`: "\xff", `1e400`: `"` + strings.Repeat("x", 1<<20) + `"`,
	} {
		if _, err := (cloudEvents{}).DecodeFrame([]byte(strings.Replace(sampleFrame, from, to, 1))); err == nil {
			t.Errorf("a frame with %.20s for %s is accepted", to, from)
		}
	}
}

func TestABareTimeIsReadWithOrWithoutAZone(t *testing.T) {
	for _, text := range []string{"2027-02-01T08:30:00.123456Z", "2027-02-01T16:30:00.1234567+08:00", "2027-02-01T08:30:00.1234567"} {
		if got := bareTime(text); !got.Equal(sample.Time) {
			t.Errorf("%s reads as %s", text, got)
		}
	}
}

func storableText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func FuzzDecodeFrame(f *testing.F) {
	f.Add([]byte(sampleFrame))
	f.Add([]byte(sampleBare))
	f.Add([]byte(strings.Replace(sampleFrame, `"data"`,
		`"partitionkey":"k","revoked":true,"oldest":"2027-01-01T00:00:00+14:00","expirytime":"9999-12-31T23:59:59-01:00","data"`, 1)))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, codec := range []Codec{cloudEvents{}, bareSale} {
			frame, err := codec.DecodeFrame(text)
			if err != nil {
				continue
			}
			if !json.Valid(frame.Data) || !utf8.Valid(frame.Data) || frame.Time.IsZero() || frame.ID == uuid.Nil ||
				!storableText(frame.Type+frame.Key+frame.CorrelationID+frame.Traceparent) {
				t.Fatalf("%T accepts %+v", codec, frame)
			}
			answer, err := codec.EncodeReply(Reply{Header: frame.Header, Outcome: Outcome{Verdict: message.Applied}})
			reply, unread := codec.DecodeReply(answer)
			if err != nil || unread != nil || reply.Header != frame.Header {
				t.Fatalf("%+v is answered as %+v: %v, %v", frame.Header, reply.Header, err, unread)
			}
		}
	})
}

func FuzzDecodeReply(f *testing.F) {
	for fields := range sampleReplies {
		f.Add([]byte("{" + sampleHeader + "," + fields + "}"))
	}
	f.Add([]byte(" 42\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, codec := range []Codec{cloudEvents{}, bareSale} {
			reply, err := codec.DecodeReply(text)
			if err != nil {
				continue
			}
			known := reply.Verdict == "" || reply.Verdict == message.Applied || reply.Verdict == message.Rejected
			if !known || !storableText(reply.Reason+reply.Error) || reply.Result != nil && (!json.Valid(reply.Result) || !utf8.Valid(reply.Result)) {
				t.Fatalf("%T accepts %+v", codec, reply)
			}
		}
	})
}

func FuzzClean(f *testing.F) {
	f.Add("plain")
	f.Add("\x00\xff" + strings.Repeat("é", maxTextBytes))
	f.Fuzz(func(t *testing.T, text string) {
		clean := Clean(text)
		if !storableText(clean) || len(clean) > maxTextBytes || Clean(clean) != clean {
			t.Fatalf("%q becomes %q", text, clean)
		}
		if storableText(text) && len(text) <= maxTextBytes && clean != text {
			t.Fatalf("%q is changed to %q", text, clean)
		}
	})
}

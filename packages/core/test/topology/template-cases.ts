export const DATA = {
  name: "web",
  empty: "",
  three: 3,
  zero: 0,
  half: 0.5,
  big: 1234567,
  yes: true,
  nothing: null,
  list: ["b", "a", "c"],
  mixed: [1, "x", null, true],
  map: { b: { c: "deep" }, a: 1 },
};

type Case = [template: string, expected: string];

/** The case twice: with `~first` as `first`, and as `mustFirst`. */
const withMust = (template: string, expected: string): Case[] => [
  [template.replaceAll("~", ""), expected],
  [template.replace(/~(.)/g, (_, letter) => `must${letter.toUpperCase()}`), expected],
];

export const RENDERS: Case[] = [
  // Text and trimming
  ["a {{/* note */}} b {{- /* note */ -}} c", "a  bc"],
  ["a \n\t{{- 1 -}} \n b {{-3}} }} é", "a1b -3 }} é"],
  ['{{ "}}" }}{{ print\n 1\n 2 }}', "}}1 2"],
  // Literals
  [
    "{{ 0x1F }} {{ 0o17 }} {{ 017 }} {{ 0b11 }} {{ 1_000 }} {{ +4 }} {{ 9223372036854775807 }}",
    "31 15 15 3 1000 4 9223372036854775807",
  ],
  [
    "{{ 1.0 }} {{ .5 }} {{ 1e6 }} {{ 1e-5 }} {{ 0x1p-2 }} {{ 2i }} {{ 1-2.5i }} {{ true }}",
    "1 0.5 1e+06 1e-05 0.25 (0+2i) (1-2.5i) true",
  ],
  ["{{ 'a' }} {{ '\\n' }} {{ 'é' }} {{ \"\\x41\\101\\u00e9\\U0001F600\\\"\" }} {{ `a\\n` }}", '97 10 233 AAé😀" a\\n'],
  // Fields
  ["{{ .name }} {{ .map.b.c }} {{ $.three }} {{ (.map).a }} {{ .big }} {{ .half }}", "web deep 3 1 1.234567e+06 0.5"],
  [
    "{{ .missing }} {{ .missing.a.b }} {{ .nothing }} {{ (.nothing).a }} {{ print .missing }}",
    "<no value> <no value> <no value> <no value> <nil>",
  ],
  ["{{ .list }} {{ .map }} {{ .mixed }}", "[b a c] map[a:1 b:map[c:deep]] [1 x <nil> true]"],
  [
    '{{ $d := dict "__proto__" 1 }}{{ $d.__proto__ }} {{ $d.constructor }} {{ toJson $d }}',
    '1 <no value> {"__proto__":1}',
  ],
  // Control
  ["{{ $x := 1 }}{{ if true }}{{ $x = 2 }}{{ $x := 3 }}{{ $x }}{{ end }}{{ $x }}", "32"],
  ["{{ if .zero }}a{{ else if .empty }}b{{ else if $n := .name }}{{ $n }}{{ else }}d{{ end }}", "web"],
  ["{{ with .missing }}a{{ else with .map }}{{ .a }}{{ end }}{{ with list }}a{{ else }}{{ .name }}{{ end }}", "1web"],
  [
    '{{ range $i, $v := .list }}{{ $i }}{{ $v }}{{ end }} {{ range $k, $v := dict "b" 1 "a" 2 "10" 3 "9" 4 }}{{ $k }}{{ . }}{{ end }}',
    "0b1a2c 10394a2b1",
  ],
  [
    "{{ range 5 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}{{ range .missing }}a{{ else }}none{{ end }}",
    "02none",
  ],
  ["{{ $v := 0 }}{{ range $v = .list }}{{ end }}{{ $v }}", "c"],
  [
    '{{ define "t" }}<{{ . }}{{ $ }}>{{ end }}{{ template "t" 1 }}{{ template "t" }}{{ block "b" .name }}{{ . }}{{ end }}',
    "<11><<no value><no value>>web",
  ],
  ['{{ define "r" }}{{ if . }}{{ first . }}{{ template "r" rest . }}{{ end }}{{ end }}{{ template "r" .list }}', "bac"],
  // Builtins
  ['{{ and 1 0 (div 1 0) }} {{ or 0 "a" (div 1 0) }} {{ not .missing }} {{ 2 | and 1 }}', "0 a true 2"],
  [
    '{{ len "é" }} {{ len .map }} {{ index .list 1 }} {{ index .map "b" "c" }} {{ index .map "z" }} {{ index "a" 0 }}',
    "2 2 a deep <no value> 97",
  ],
  [
    '{{ eq .three 3.0 }} {{ eq 1 2 1 }} {{ eq .missing "a" }} {{ eq .nothing nil }} {{ ne (add 1 1) 2 }} {{ lt "a" "b" }} {{ le 2 2 }} {{ gt .half 0.1 }} {{ ge 1 2 }}',
    "true true false true false true true true false",
  ],
  ['{{ print 1 2 "a" 3 nil }}|{{ println "a" 1 }}', "1 2a3 <nil>|a 1\n"],
  [
    '{{ html "<a b=\'c\'>&\\"" }} {{ js "a\'<=\\n\\\\é" }} {{ urlquery "a b/é~" }} {{ html .missing }}',
    "&lt;a b=&#39;c&#39;&gt;&amp;&#34; a\\'\\u003C\\u003D\\u000A\\\\é a+b%2F%C3%A9~ &lt;no value&gt;",
  ],
  // Printf
  [
    '{{ printf "%d %s %v %d" .three 1 .big }} {{ printf "%%" 1 nil }} {{ printf "%s%" nil }}',
    "%!d(float64=3) %!s(int=1) 1.234567e+06 %!d(MISSING) %%!(EXTRA int=1, <nil>) %!s(<nil>)%!(NOVERB)",
  ],
  [
    '{{ printf "%03d|%-4s|%4s|%.1s|%+d|%x|%#X|%o|%b|%c|%U|%q|%t|%T" -5 "a" "é" "éa" 1 "hi" 255 8 5 233 233 "a\\n" true .list }}',
    '-05|a   |   é|é|+1|6869|0XFF|10|101|é|U+00E9|"a\\n"|true|[]interface {}',
  ],
  [
    '{{ printf "%.0f %.2f %08.3f %e %g %.3g %f" 2.5 1.005 -3.14159 1234.5 1e21 1234.0 1e21 }}',
    "2 1.00 -003.142 1.234500e+03 1e+21 1.23e+03 1000000000000000000000.000000",
  ],
  [
    '{{ printf "%[2]s %[1]s %[5]d" "a" "b" }} {{ printf "%*d %q %#v" 3 1 .list .map.b }}',
    'b a %!d(BADINDEX)   1 ["b" "a" "c"] map[string]interface {}{"c":"deep"}',
  ],
  // Strings
  [
    '{{ trim " a\\n" }} {{ trimAll "$é" "é$a$" }} {{ trimall "a" "aa" }}{{ trimPrefix "v" "v1" }} {{ trimSuffix "b" "ab" }} {{ nospace "a b\\tc" }}',
    "a a 1 a abc",
  ],
  [
    '{{ upper "aéß" }} {{ lower "AÉ" }} {{ title "a b-c_d" }} {{ untitle "AB CD" }} {{ swapcase "aB c" }} {{ initials "one  two" }}',
    "AÉß aé A B-C_d aB cD Ab C ot",
  ],
  [
    '{{ range list "HTTPServer" "http2xx" "HTTP20xOK" "Bld4Floor3rd" "a b-c" "ip4.addr" }}{{ snakecase . }} {{ end }}{{ kebabcase "firstName" }}',
    "http_server http_2xx http_20x_ok bld4_floor_3rd a_b_c ip4.addr first-name",
  ],
  ['{{ camelcase "http_server" }} {{ camelcase "_a__b_" }} {{ camelcase "ALL-upPer" }}', "HttpServer _A_B_ AllUpPer"],
  [
    '{{ contains "e" .name }} {{ hasPrefix "w" .name }} {{ hasSuffix "w" .name }} {{ repeat 2.0 "ab" }} {{ replace "a" "$&" "aba" }} {{ replace "" "-" "aé" }}',
    "true true false abab $&b$& -a-é-",
  ],
  [
    '{{ substr 1 3 "hello" }} {{ substr -1 2 "hello" }} {{ substr 3 99 "hello" }} {{ trunc 2 "hello" }} {{ trunc -2 "hello" }} {{ abbrev 5 "hello world" }} {{ abbrevboth 5 10 "1234 5678 9123" }}',
    "el he lo he lo he... ...5678...",
  ],
  [
    '{{ indent 1 "a\\nb" }}{{ nindent 2 "c" }}|{{ wrap 3 "a b cdefg h" }}|{{ wrapWith 3 "/" "a b cdefg" }}',
    " a\n b\n  c|a b\ncdefg\nh|a b/cde/fg",
  ],
  [
    '{{ quote "a\\"" 1 nil }} {{ squote "a" 1 }} {{ cat "a" nil 1 }} {{ plural "a" "b" 2 }} {{ toString .big }}',
    '"a\\"" "1" \'a\' \'1\' a 1 b 1.234567e+06',
  ],
  [
    '{{ join "," .mixed }} {{ splitList "," "a,,b" }} {{ (split "." "a.b")._1 }} {{ splitn "." 2 "a.b.c" }} {{ sortAlpha .list }} {{ toStrings .mixed | toJson }}',
    '1,x,true [a  b] b map[_0:a _1:b.c] [a b c] ["1","x","true"]',
  ],
  // Lists
  [
    "{{ tuple 1 2 }} {{ concat .list (list 1) }} {{ until 3 }} {{ until -2 }} {{ untilStep 1 6 2 }} {{ seq 3 }}|{{ seq 2 0 }}|{{ seq 0 2 5 }}",
    "[1 2] [b a c 1] [0 1 2] [0 -1] [1 3 5] 1 2 3|2 1 0|0 2 4",
  ],
  ...withMust(
    "{{ ~append .list 1 }} {{ ~push .list 1 }} {{ ~prepend .list 1 }} {{ ~first .list }} {{ ~last .list }} {{ ~rest .list }} {{ ~initial .list }} {{ ~reverse .list }}",
    "[b a c 1] [b a c 1] [1 b a c] b c [a c] [b a] [c a b]",
  ),
  ...withMust(
    '{{ ~compact (list 0 "" 1) }} {{ ~uniq (list 1 1.0 1 "1") }} {{ ~without .list "a" }} {{ ~has 1 .mixed }} {{ ~has 1.0 .mixed }} {{ ~slice .list 1 2 }} {{ ~chunk 2 .list }}',
    "[1] [1 1 1] [b c] false true [a] [[b a] [c]]",
  ),
  [
    "{{ list | toJson }} {{ list | rest | toJson }} {{ concat | toJson }} {{ first list }} {{ has 1 .missing }}",
    "[] null null <no value> false",
  ],
  // Dicts
  [
    '{{ dict 1 2 "a" }} {{ get .map "a" }}{{ get .map "z" }} {{ hasKey .map "a" }} {{ hasKey .missing "a" }} {{ pluck "a" .map dict .map }} {{ keys .map | sortAlpha }} {{ values .map.b }}',
    "map[1:2 a:] 1 true false [1 1] [a b] [deep]",
  ],
  [
    '{{ pick .map "a" "z" }} {{ omit .map "b" }} {{ dig "b" "c" "no" .map }} {{ dig "z" "c" "no" .map }}',
    "map[a:1] map[a:1] deep no",
  ],
  ['{{ $_ := set .map "z" 2 }}{{ $_ := unset .map "b" }}{{ .map }}', "map[a:1 z:2]"],
  ...withMust(
    '{{ ~merge (dict "a" 0 "b" (dict "d" 1) "e" 1) .map (dict "e" 2 "n" nil) }} {{ ~mergeOverwrite (~deepCopy .map) (dict "a" 0 "b" (dict "d" 1) "n" nil) }} {{ .map }}',
    "map[a:1 b:map[c:deep d:1] e:1] map[a:0 b:map[c:deep d:1] n:<nil>] map[a:1 b:map[c:deep]]",
  ),
  // Logic and types
  [
    '{{ .missing | default "a" }} {{ default 1 .zero }} {{ default 1 .name }} {{ empty list }} {{ coalesce 0 "" 2 }} {{ all 1 0 }} {{ any 1 0 }} {{ ternary 1 2 false }}',
    "a 1 web true 2 false true 2",
  ],
  [
    '{{ typeOf .three }} {{ typeOf (add 1) }} {{ typeOf (until 1) }} {{ kindOf .map }} {{ kindOf .missing }} {{ kindIs "slice" .list }} {{ typeIs "int" 1 }} {{ typeIsLike "semver.Version" (semver "1") }} {{ deepEqual .list (list "b" "a" "c") }}',
    "float64 int64 []int map invalid true true true true",
  ],
  // Numbers
  [
    '{{ int .big }} {{ int -1.9 }} {{ int "0x10" }} {{ int "a" }} {{ int64 "7.0" }} {{ float64 "1.5" }} {{ atoi "012" }} {{ toDecimal "0777" }}',
    "1234567 -1 16 0 7 1.5 12 511",
  ],
  [
    '{{ add 1 .three "2" }} {{ add1 9223372036854775807 }} {{ sub 1 2 }} {{ mul 2 3 4 }} {{ div -7 2 }} {{ mod -7 2 }} {{ max 1 3 }} {{ biggest 1 2 }} {{ min 1 3 }}',
    "6 -9223372036854775808 -1 24 -3 -1 3 2 1",
  ],
  [
    "{{ addf 0.1 0.2 }} {{ add1f .half }} {{ subf 1 0.9 }} {{ mulf 1.1 3 }} {{ divf 2 3 }} {{ maxf 1 1.5 }} {{ minf 1 1.5 }} {{ floor -1.5 }} {{ ceil 1.1 }} {{ round 1.256 2 }} {{ round 1.3 0 0.2 }}",
    "0.3 1.5 0.1 3.3 0.6666666666666667 1.5 1 -2 2 1.26 2",
  ],
  // Regular expressions
  ...withMust(
    '{{ ~regexMatch "^w.b$" .name }} {{ ~regexFind "[0-9]+" "é12b3" }} {{ ~regexFindAll "[0-9]" "1a23" 2 }} {{ ~regexSplit "z+" "pizza" -1 }} {{ ~regexSplit "" "aéb" 2 }}',
    "true 12 [1 2] [pi a] [a éb]",
  ),
  ...withMust(
    '{{ ~regexReplaceAll "a(x*)(?P<n>b)" "-ab-axb" "${1}$n$1W$$" }} {{ ~regexReplaceAll "a*" "baaé" "-" }} {{ ~regexReplaceAllLiteral "a" "ab" "$0" }}',
    "-b$-xb$ -b-é- $0b",
  ),
  ['{{ regexMatch "(" "a" }} {{ regexQuoteMeta "1.2-[a]" }}', "false 1\\.2-\\[a\\]"],
  // Encodings and paths
  [
    '{{ b64enc "é" }} {{ b64dec "w6k=" }} {{ b64dec "/w==" | b64enc }} {{ b32enc "hello!" }} {{ b32dec "NBSWY3DPEE======" }} {{ b64dec "ab!d" }}',
    "w6k= é /w== NBSWY3DPEE====== hello! illegal base64 data at input byte 2",
  ],
  [
    '{{ sha1sum "a" | trunc 12 }} {{ sha256sum "a" | trunc 12 }} {{ sha512sum "a" | trunc 12 }} {{ adler32sum "a" }}',
    "86f7e437faa5 ca978112ca1b 1f40fc92da24 6422626",
  ],
  [
    '{{ base "/a/b/" }} {{ dir "/a/b" }} {{ clean "a//../b/" }} {{ ext "a/.b" }} {{ isAbs "a" }} {{ osBase "" }} {{ osDir "a" }} {{ osClean "/.." }} {{ osExt "a.b.c" }} {{ osIsAbs "/" }}',
    "b /a b .b false . . / .c true",
  ],
  // JSON and YAML
  ...withMust(
    '{{ ~toJson (list .big "<é" nil (dict "10" 1 "9" 2)) }} {{ ~toRawJson "<" }} {{ ~toPrettyJson (dict "a" (list 1) "b" dict) }}',
    '[1234567,"\\u003cé",null,{"10":1,"9":2}] "<" {\n  "a": [\n    1\n  ],\n  "b": {}\n}',
  ),
  ...withMust('{{ (~fromJson `{"a":[1e6]}`).a }}', "[1e+06]"),
  ...withMust(
    '{{ ~toYaml (dict "a10" .mixed "a9" .map "e" list "s" (list "yes" "1" "" "a: b" "*" "a\\nb" "2024-01-01" .big)) }}',
    'a9:\n  a: 1\n  b:\n    c: deep\na10:\n- 1\n- x\n- null\n- true\ne: []\ns:\n- "yes"\n- "1"\n- ""\n- \'a: b\'\n- \'*\'\n- |-\n  a\n  b\n- "2024-01-01"\n- 1234567',
  ),
  [
    '{{ fromYaml "a: &x {b: yes, c: 010}\\nd: {<<: *x, c: 1:30}\\n1: [e3, ., 2024-01-01]" | toJson }} {{ hasKey (fromYaml "[") "Error" }} {{ fromYamlArray "[1, a]" }}',
    '{"1":["e3",".","2024-01-01"],"a":{"b":true,"c":8},"d":{"b":true,"c":"1:30"}} true [1 a]',
  ],
  ['{{ toYaml "a\\n" }} {{ toYaml " a\\nb" }} {{ toYaml "a\\tb" }}', '|\n  a |2-\n   a\n  b "a\\tb"'],
  // Versions
  [
    '{{ with semver "v1.30.2-rc.1+b" }}{{ . }} {{ .Major }} {{ .Minor }} {{ .Patch }} {{ .Prerelease }} {{ .Metadata }} {{ .Original }} {{ .IncMinor }} {{ .IncPatch }} {{ .IncMajor.String }} {{ gt .Minor 29 }}{{ end }}',
    "1.30.2-rc.1+b 1 30 2 rc.1 b v1.30.2-rc.1+b 1.31.0 1.30.2 2.0.0 true",
  ],
  [
    '{{ $a := semver "1.0.0-rc.9" }}{{ $b := semver "1.0.0-rc.10" }}{{ $b | $a.Compare }} {{ $a.Equal $b }} {{ $a.LessThan $b }} {{ $a.LessThanEqual $b }} {{ $a.GreaterThan $b }} {{ $a.GreaterThanEqual $a }}',
    "-1 false true true false true",
  ],
  [
    '{{ range list ">=1.30" "<1.30.2" "~1.30.0" "^1.2" "1.x" "1.2 - 1.30" ">1.30" "<1 || >=1.29, <2" "!=1.30.x" }}{{ semverCompare . "v1.30.2" }} {{ end }}',
    "true false true true true true false true false ",
  ],
  ['{{ semverCompare ">=1.30" "1.31.0-rc.1" }} {{ semverCompare ">=1.30-0" "1.31.0-rc.1" }}', "false true"],
];

export const FAILURES: Case[] = [
  ["a\n{{ if 1 }}", "line 2: {{if}} has no {{end}}"],
  ["{{ end }}", "line 1: unexpected {{end}}"],
  ["{{ 1", "line 1: an action has no closing }}"],
  ["{{ }}", "line 1: expected a value but found }}"],
  ['{{ "a }}', "line 1: a quoted string is not closed"],
  ["{{ print “a” }}", 'line 1: unexpected character "“" (U+201C)'],
  ["{{ .a-b }}", 'line 1: unexpected character "-" (U+002D) after .a'],
  ["{{/* a */ }}", "line 1: a comment must end with */}} or */ -}}"],
  ["{{ 'ab' }}", "line 1: 'ab' is not one character: use double quotes"],
  ['{{ "\\d" }}', "line 1: \\d is not an escape sequence"],
  ["{{ 09 }}", "line 1: the number 09 is malformed or out of range"],
  ["{{ if 1 }}{{ $x := 1 }}{{ end }}{{ $x }}", "line 1: variable $x is not defined"],
  ["{{ $x = 1 }}", "line 1: variable $x is not defined"],
  ["{{ break }}", "line 1: {{break}} is outside {{range}}"],
  ["{{ 1 | 2 }}", "line 1: a function must come after |"],
  ["{{ nil }}", "line 1: nil is not a command"],
  ['{{ define "a" }}1{{ end }}{{ define "a" }}2{{ end }}', 'line 1: template "a" is defined twice'],
  ['{{ template "a" }}', 'line 1: template "a" is not defined'],
  ["\n\n{{ .nothing.a }}", 'line 3: cannot read field "a" of type <nil>'],
  ["{{ .name.a }}", 'line 1: cannot read field "a" of type string'],
  ["{{ .name 1 }}", 'line 1: field "name" is not a method, but has arguments'],
  ["{{ range .three }}{{ end }}", "line 1: range cannot iterate over type float64"],
  ["{{ eq .three 3 }}", "line 1: eq: cannot compare float64 with int: a number from a variable is a float64"],
  ["{{ index .list 3 }}", "line 1: index: the index is out of range"],
  ["{{ index .list .zero }}", "line 1: index: expected an integer index but got float64"],
  ["{{ print (upper .missing) }}", "line 1: upper: expected string but got no value"],
  ["{{ upper }}", "line 1: upper: wrong number of arguments: expected 1 but got 0"],
  ['{{ repeat (add 1 1) "a" }}', "line 1: repeat: expected int but got int64"],
  ['{{ slice "abc" 1 }}', "line 1: slice: expected a list but got string"],
  ['{{ set .missing "a" 1 }}', "line 1: set: cannot set a key in a nil map"],
  ["{{ div 1 0 }}", "line 1: div: division by zero"],
  ['{{ mustRegexMatch "(?=a)" "a" }}', "line 1: mustRegexMatch: invalid regular expression"],
  ["{{ mustFromJson .name }}", "line 1: mustFromJson: the text is not JSON"],
  ["{{ semver .name }}", "line 1: semver: invalid semantic version"],
  ['{{ semverCompare .name "1" }}', "line 1: semverCompare: invalid version constraint"],
];

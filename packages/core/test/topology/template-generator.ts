import fc from "fast-check";

type Source = fc.Arbitrary<string>;

const one = (...choices: string[]): Source => fc.constantFrom(...choices);
const words = (choices: string): Source => one(...choices.split(" "));
const text = (parts: TemplateStringsArray, ...holes: Source[]): Source =>
  fc.tuple(...holes).map((values) => String.raw({ raw: parts }, ...values));
const several = (item: Source, separator: string, maxLength: number): Source =>
  fc.array(item, { minLength: 1, maxLength }).map((items) => items.join(separator));

const version = text`${one("", "v")}${words("0 1 2")}${words(".0 .2 .0.0 .0.3 .2.0 .2.3")}${one("", "", "", "-0", "-rc.1", "-rc.a", "+b")}`;
const bound = fc.oneof(version, words("0 1 1.x 1.2.x 0.0.x"));
const comparison = text`${one("", "=", "!=", ">", "<", ">= ", "<=", "~", "^")}${bound}`;
const constraint = several(fc.oneof(several(comparison, ", ", 2), text`${bound} - ${bound}`, comparison), " || ", 2);
const layout = text`"${one("", "a ")}%${one("", "", "-", "+", "0", " ")}${one("", "", "7")}${one("", "", ".0", ".2")}${words("v v s d q f e g t")}"`;
const pattern = words('"a*" "" "[a-z]+" "(.)(b)?" "^" "\\\\s|$" "("');
const small = words("0 1 2 3 -1 7");
const key = words('"a" "b" "c"');

// Most arguments have the type that the function wants, so that most templates render.
const { any } = fc.letrec<Record<"any" | "string" | "number" | "list" | "dict" | "bool", string>>((tie) => {
  const [value, string, number, list, dict, bool] = [
    tie("any"),
    tie("string"),
    tie("number"),
    tie("list"),
    tie("dict"),
    tie("bool"),
  ];
  const either = (leaf: Source, ...calls: Source[]) =>
    fc.oneof(
      { maxDepth: 3, depthIdentifier: "value" },
      leaf,
      text`(${fc.oneof(...calls)})`,
      text`(${fc.oneof(...calls)})`,
    );
  return {
    any: fc.oneof(words("$.missing $.missing.a $.nothing $v $v $.map.b.c"), string, number, list, dict, bool),
    string: either(
      one("$.name", "$.empty", '"a b"', '" Ab,cD\\n"', '"<a&\'b>"', '"12"', '"a/../b.c/"', "`x\\y`", '"HTTP2xx_ok"'),
      text`${string} | ${words("upper lower title untitle trim nospace swapcase snakecase kebabcase camelcase initials b64enc b32enc base dir clean ext")}`,
      text`${words("quote squote toString toJson toPrettyJson toRawJson html js urlquery typeOf kindOf")} ${value}`,
      text`${words("print println cat")} ${value} ${value}`,
      text`printf ${layout} ${value}`,
      text`${words("trunc repeat indent nindent abbrev wrap")} ${small} ${string}`,
      text`substr ${small} ${small} ${string}`,
      text`${words("trimAll trimPrefix trimSuffix")} ${string} ${string}`,
      text`replace ${string} ${string} ${string}`,
      text`regexReplaceAll ${pattern} ${string} ${words('"-" "$1" "<${0}>"')}`,
      text`join ${string} ${value}`,
    ),
    number: either(
      fc.oneof(small, words("$.three $.zero $.half $.big 2.5 -0.125 1e21 1e-7")),
      text`${words("add sub mul div mod max min addf subf mulf divf maxf minf")} ${number} ${number}`,
      text`${words("int int64 float64 floor ceil add1")} ${number}`,
      text`round ${number} ${small}`,
      text`len ${fc.oneof(string, list, value)}`,
    ),
    list: either(
      words("$.list $.mixed list"),
      text`list ${value} ${value}`,
      text`${words("rest initial reverse uniq compact toStrings")} ${list}`,
      text`${words("append prepend without")} ${list} ${value}`,
      text`concat ${list} ${list}`,
      text`until ${small}`,
      text`splitList ${string} ${string}`,
      text`${words("regexSplit regexFindAll")} ${pattern} ${string} ${small}`,
    ),
    dict: either(
      words("$.map $.map.b dict"),
      text`dict ${key} ${value} ${key} ${value}`,
      text`${words("pick omit")} ${dict} ${key}`,
      // Copies, because Go overflows its stack on a dict that contains itself.
      text`${words("merge mergeOverwrite")} (deepCopy ${dict}) (deepCopy ${dict})`,
      text`set (deepCopy ${dict}) ${key} ${value}`,
    ),
    bool: either(
      words("true false $.yes"),
      text`${words("eq ne lt ge and or default coalesce deepEqual")} ${value} ${value}`,
      text`${words("eq ne lt le gt ge")} ${fc.oneof(text`${string} ${string}`, text`${number} ${number}`)}`,
      text`${words("not empty")} ${value}`,
      text`has ${value} ${list}`,
      text`index ${fc.oneof(text`${list} ${small}`, text`${dict} ${key}`)}`,
      text`semverCompare "${constraint}" "${version}"`,
    ),
  };
});

const action = (body: Source | string): Source =>
  text`${one("{{", "{{ ", "{{- ", "{{-\n")}${typeof body === "string" ? one(body) : body}${one("}}", " }}", " -}}", "\t-}}")}`;
const plain = one("", " ", "\n", " a ", "\r\n\t", "é\u00a0", "- }");
const collection = fc.oneof(words("$.list $.mixed $.map $.missing 3 0 list"), words("$.list $.map"), any);

const { body } = fc.letrec<{ body: string; statement: string }>((tie) => ({
  body: several(text`${plain}${tie("statement")}${plain}`, "", 2),
  statement: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(
      action(any),
      action(words(". $v .missing")),
      action(text`$v ${one(":=", "=")} ${any}`),
      one("{{/* a */}}", "{{- /* a */ -}}"),
    ),
    text`${words("if with").chain((kind) => text`${action(text`${one(kind)} ${any}`)}${tie("body")}${action(fc.oneof(one("else"), text`else ${one(kind)} ${any}`))}`)}${tie("body")}${action("end")}`,
    text`${action(text`range ${one("", "$v := ", "$k, $v := ")}${collection}`)}${tie("body")}${one("", "{{ if . }}{{ break }}{{ end }}", "{{ continue }}")}${plain}${action("else")}${plain}${action("end")}`,
    action(text`template "t" ${any}`),
  ),
}));

/** Whole templates, single expressions, version checks, and runs of tokens that are seldom valid. */
export const templates: Source = fc.oneof(
  { weight: 4, arbitrary: text`{{ define "t" }} [{{ . }}] {{ end }}{{ $v := 1 }}${body}` },
  { weight: 8, arbitrary: text`{{ $v := "v" }}${action(any)}` },
  { weight: 3, arbitrary: text`{{ semverCompare "${constraint}" "${version}" }}` },
  {
    weight: 1,
    arbitrary: text`{{${several(one(" ", " ", " ", "1", "-", ".", ".name", "$", "|", "(", ")", "print", '"a"', ":=", "nil"), "", 4)}}}`,
  },
);

# A CRD with every feature of a schema. Each `example` lists values to try there, good and bad.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        x-kubernetes-validations:
        - {rule: "!has(self.spec.owner) || !self.metadata.name.startsWith(self.spec.owner)", message: must not be named for its owner}
        properties:
          metadata:
            type: object
            properties:
              name: {type: string, maxLength: 20}
          status:
            type: object
            default: {phase: New}
            properties:
              phase: {type: string, enum: [New, Ready]}
              replicas: {type: integer}
          spec:
            type: object
            properties:
              owner: {type: string, example: [case, ops]}
              replicas: {type: integer, example: [0, 3, -1, 2147483648]}

              flag: {type: boolean}
              mode: {type: string, enum: [Fast, Safe], default: Safe}
              level: {type: integer, enum: [1, 2]}
              port: {type: integer, minimum: 1, maximum: 65535, example: [0, 1, 65535, 65536, 1.5]}
              small: {type: integer, format: int32, example: [2147483647, 2147483648, -2147483649]}
              large: {type: integer, format: int64, example: [9223372036854775807, 1.0e+30]}
              ratio: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 2, exclusiveMaximum: true, example: [0, 0.5, 1, 2, 2.5]}
              fraction: {type: number, minimum: 0.5, maximum: 2.5, example: [0, 0.25, 0.5, 2, 2.75, 3]}
              even: {type: integer, multipleOf: 2, example: [-4, 0, 3]}
              tenths: {type: number, multipleOf: 0.1, example: [0.3, 0.35, 2]}
              word: {type: string, minLength: 2, maxLength: 3, example: [a, ab, ééé, abcd]}
              code: {type: string, pattern: '^\d{2}\w*$', example: ["12", 12é, ١٢, "12\n", 12_x]}
              found: {type: string, pattern: '(?i)b[[:digit:]]|\pL{3}$', example: [aB1c, b, λέξη, "ab"]}
              quantity:
                x-kubernetes-int-or-string: true
                anyOf: [{type: integer}, {type: string}]
                pattern: ^\d+%$
                example: [5, 5%, five, 1.5, true]
                x-kubernetes-validations:
                - rule: "type(self) == string ? self != '5%' : self != 7"

              formats:
                type: object
                properties:
                  bsonobjectid: {type: string, format: bsonobjectid, example: [507f1f77bcf86cd799439011, 507f1f77]}
                  byte: {type: string, format: byte, example: [YQ==, YQ, "", a-_b, a+/b]}
                  cidr: {type: string, format: cidr, example: [10.0.0.1/8, 010.0.0.0/08, 10.0.0.0/33, "fd00::/64", 10.0.0.0]}
                  creditcard: {type: string, format: creditcard, example: [4111 1111 1111 1111, "4111111111111112", "378282246310005"]}
                  date: {type: string, format: date, example: ["2028-02-29", "2027-02-29", "2027-2-1", "20270201"]}
                  dateTime: {type: string, format: date-time, example: ["2027-01-02T03:04:05Z", "2027-01-02t03:04:05.5+01:00", "2027-01-02T24:00:00Z", "2027-01-02T03:04:05", "2027-01-02"]}
                  duration: {type: string, format: duration, example: [1h30m, "0", "5", 3 days, 1.5h, P1D, soon, -2s, 2 fortnights]}
                  email: {type: string, format: email, example: [a@example.com, a@b, "A B <a@b.c>", a..b@c, a@, "a b@c", '"a b"@c']}
                  hexcolor: {type: string, format: hexcolor, example: ["#fff", FF8800, "#ffff"]}
                  hostname: {type: string, format: hostname, example: [a, a-b, ab-c, ab-c.example.com, a.b, a.b1, bücher.example, a_b.com, example.com., 10.0.0.1]}
                  ipv4: {type: string, format: ipv4, example: [10.0.0.1, 010.0.0.01, 10.0.0.256, "::ffff:10.0.0.1", "::1", 10.0.1]}
                  ipv6: {type: string, format: ipv6, example: ["::1", "::ffff:10.0.0.1", 10.0.0.1, "fe80::1%eth0", "1::2::3"]}
                  isbn: {type: string, format: isbn, example: ["0321751043", 978-0321751041, "0321751044", 080442957X]}
                  isbn10: {type: string, format: isbn10, example: ["0321751043", 978-0321751041]}
                  isbn13: {type: string, format: isbn13, example: ["0321751043", 978-0321751041, 978-0321751042]}
                  mac: {type: string, format: mac, example: ["00:00:5e:00:53:01", 00-00-5E-00-53-01, 0000.5e00.5301, "00:00:5e:00:53", "00:00-5e:00:53:01"]}
                  other: {type: string, format: made-up}
                  password: {type: string, format: password}
                  rgbcolor: {type: string, format: rgbcolor, example: ["rgb(0, 128,255)", "rgb(0,0,256)", "rgb(01,0,0)"]}
                  ssn: {type: string, format: ssn, example: [123-45-6789, "123456789", 123 45 6789]}
                  uri: {type: string, format: uri, example: ["https://example.com/a b?c", /path, path, "mailto:a@b", "http://a b/", "http://a:x/", "http://[::1]:80", /%zz, "*", "oci://"]}
                  uuid: {type: string, format: uuid, example: [7C9E6679-7425-40DE-944B-E07FC1F90AE7, 7c9e6679742540de944be07fc1f90ae7, 7c9e6679-7425]}
                  uuid3: {type: string, format: uuid3, example: [7c9e6679-7425-30de-044b-e07fc1f90ae7, 7c9e6679-7425-40de-944b-e07fc1f90ae7]}
                  uuid4: {type: string, format: uuid4, example: [7c9e6679-7425-40de-944b-e07fc1f90ae7, 7c9e6679-7425-40de-044b-e07fc1f90ae7]}
                  uuid5: {type: string, format: uuid5, example: [7c9e6679-7425-50de-b44b-e07fc1f90ae7, 7c9e6679-7425-40de-944b-e07fc1f90ae7]}

              nulls:
                type: object
                required: [needed]
                properties:
                  needed: {type: string, nullable: true, example: [null, a]}
                  kept: {type: string, nullable: true, default: x, example: [null, a]}
                  filled: {type: string, default: x, example: [null, a]}
                  choice: {type: string, nullable: true, enum: [a, null]}
                  items: {type: array, items: {type: integer, default: 1}, example: [[null, 2]]}
                  gaps: {type: array, items: {type: integer, nullable: true}, example: [[null, 2]]}
                  values: {type: object, additionalProperties: {type: integer, default: 1}, example: [{a: null}]}
                x-kubernetes-validations:
                - {rule: has(self.kept) || has(self.needed)}
              limits:
                type: object
                default: {cpu: 2}
                required: [cpu]
                properties:
                  cpu: {type: integer, default: 1}
                  memory: {type: object, default: {}, properties: {unit: {type: string, default: Mi}}}
              labels: {type: object, minProperties: 1, maxProperties: 2, additionalProperties: {type: string, maxLength: 4}}
              anything: {x-kubernetes-preserve-unknown-fields: true, example: [1, {a: {b: null}}, [{a: 1}]]}
              open:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  closed: {type: object, properties: {a: {type: integer, maximum: 2}}}
              untyped: {type: object, additionalProperties: true, example: [{a: 1}, {a: {b: 1}}]}
              resource:
                type: object
                x-kubernetes-embedded-resource: true
                x-kubernetes-preserve-unknown-fields: true
                example:
                - {apiVersion: v1, kind: Pod, spec: {a: 1}}
                - {apiVersion: v1, kind: Pod, metadata: {name: "A:b", labels: {a: b}}}
                - {apiVersion: v1, kind: Pod, metadata: {name: a/b}}
                - {apiVersion: v1, kind: Pod, metadata: {nmae: a}}
                - {apiVersion: v1, kind: Pod, metadata: {labels: {a: 1}}}
                - {apiVersion: v1, kind: Pod, metadata: {namespace: A}}
                - {apiVersion: a/b/c, kind: Pod}
                - {apiVersion: v1, kind: my pod}
                - {kind: Pod}

              list: {type: array, minItems: 1, maxItems: 2, items: {type: string, maxLength: 4}}
              set:
                type: array
                maxItems: 5
                x-kubernetes-list-type: set
                items: {type: integer}
                example: [[1, 2], [2, 1], [1, 1], [1, 3]]
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: is fixed}
                - {rule: "size(self + [1]) < 4"}
              ports:
                type: array
                maxItems: 5
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [port, protocol]
                items:
                  type: object
                  required: [port]
                  properties:
                    port: {type: integer, example: [80, 443]}
                    protocol: {type: string, maxLength: 4, default: TCP, example: [TCP, UDP]}
                    name: {type: string, maxLength: 4, x-kubernetes-validations: [{rule: self == oldSelf}]}
                    weight: {type: integer, maximum: 2, x-kubernetes-validations: [{rule: self != 1}]}
                x-kubernetes-validations:
                - {rule: "size(self + oldSelf) <= size(oldSelf) + 1", message: may gain one at a time}

              either:
                type: object
                properties: {id: {type: string}, name: {type: string}}
                oneOf: [{required: [id]}, {required: [name]}]
              address: {type: string, anyOf: [{format: ipv4}, {format: ipv6}], example: [10.0.0.1, "::1", here]}
              both: {type: integer, allOf: [{minimum: 1}, {maximum: 2}]}
              neither: {type: string, not: {enum: [a, b]}}
              nested:
                type: object
                properties: {kind: {type: string}, size: {type: integer}}
                anyOf:
                - properties: {kind: {enum: [a]}, size: {maximum: 1}}
                - properties: {kind: {not: {enum: [a]}}}
                  required: [size]

              range:
                type: object
                properties: {min: {type: integer}, max: {type: integer}}
                x-kubernetes-validations:
                - {rule: self.min <= self.max, fieldPath: .max, messageExpression: "'must be at least %d'.format([self.min])", reason: FieldValueForbidden}
              once: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: self == oldSelf}]}
              growing:
                type: integer
                x-kubernetes-validations:
                - {rule: "self >= oldSelf.orValue(2)", optionalOldSelf: true}
              sealed:
                type: object
                properties:
                  tags: {type: array, maxItems: 3, x-kubernetes-list-type: set, items: {type: integer}, example: [[1, 2], [2, 1]]}
                  order: {type: array, maxItems: 3, items: {type: integer}, example: [[1, 2], [2, 1]]}
                x-kubernetes-validations:
                - {rule: "!oldSelf.hasValue() || self == oldSelf.value()", optionalOldSelf: true}
              names:
                type: object
                properties:
                  namespace: {type: integer}
                  import: {type: integer}
                  x-y.z/w: {type: integer}
                  a__b: {type: integer}
                x-kubernetes-validations:
                - rule: "!has(self.__namespace__) || self.__namespace__ != 1"
                - rule: "!has(self.import) || self.import != 1"
                - rule: self.?x__dash__y__dot__z__slash__w.orValue(0) != 1
                - rule: self.?a__underscores__b.optMap(n, n * 2).orValue(0) != 2
              deep:
                type: object
                properties:
                  a: {type: object, properties: {b: {type: integer}}}
                  c: {type: array, maxItems: 3, items: {type: integer}}
                x-kubernetes-validations:
                - rule: "self.?a.b.or(self.?c[?0]).orValue(0) != 1"
                - rule: "size([?self.?a.?b, 1]) == 1 || has(self.c)"
              items:
                type: array
                maxItems: 3
                items: {type: object, properties: {size: {type: integer}}}
                x-kubernetes-validations:
                - rule: self.exists(i, i.size > 1) || size(self) == 0
                - rule: self.filter(i, has(i.size)).map(i, i.size).sum() < 9
                - rule: "self.all(n, i, n < 2 || has(i.size))"
              counts:
                type: object
                maxProperties: 3
                additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}
                x-kubernetes-validations:
                - rule: "!('a' in self) || self.exists_one(k, self[k] == self.a)"
                - rule: "self.transformMap(k, v, v > 0, v * 2).all(k, v, v != 6)"
                - rule: "(self.transformList(k, v, v) + [0]).max() != 7"
              times:
                type: object
                properties:
                  every: {type: string, format: duration, example: [30s, 2 min, 1.5h], x-kubernetes-validations: [{rule: "self >= duration('1m')"}]}
                  after: {type: string, format: date-time, example: ["2027-01-01T00:30:00+01:00", "2027-01-01T00:30:00Z"], x-kubernetes-validations: [{rule: "self + duration('1s') > timestamp('2027-01-01T00:00:00Z')"}]}
                  day: {type: string, format: date, example: ["2027-01-03", "2027-01-04"], x-kubernetes-validations: [{rule: self.getDayOfWeek() != 0}]}
                  data: {type: string, format: byte, maxLength: 8, example: [YQ==, YWJj], x-kubernetes-validations: [{rule: size(self) == 3}]}
                  half: {type: number, example: [1, 3, 2.5], x-kubernetes-validations: [{rule: self / 2.0 > 1}]}
              functions:
                type: object
                properties:
                  size: {type: string, maxLength: 20, example: [éé, abc], x-kubernetes-validations: [{rule: size(self) < 3}]}
                  matches: {type: string, maxLength: 20, example: ["12", ١٢], x-kubernetes-validations: [{rule: "self.matches(r'^\\d+$')"}]}
                  strings: {type: string, maxLength: 20, example: [" A.b ", a.c, é.b, b], x-kubernetes-validations: [{rule: "self.trim().lowerAscii().split('.')[1] == 'b' && self.indexOf('.') < 2"}]}
                  substring: {type: string, maxLength: 20, example: [a, éab, abc], x-kubernetes-validations: [{rule: "self.substring(1, 3) == 'ab'"}]}
                  number: {type: string, maxLength: 20, example: ["12", "0", x], x-kubernetes-validations: [{rule: 24 / int(self) == 2}]}
                  quantity: {type: string, maxLength: 20, example: [1Gi, 500M, 1.5e9, 1GB], x-kubernetes-validations: [{rule: "quantity(self).isGreaterThan(quantity('1G'))"}]}
                  address: {type: string, maxLength: 40, example: [10.0.0.1, 11.0.0.1, 010.0.0.1, "::1", "::ffff:10.0.0.1"], x-kubernetes-validations: [{rule: "isIP(self) && (ip(self).family() == 6 || cidr('10.0.0.0/8').containsIP(self))"}]}
                  cidr: {type: string, maxLength: 40, example: [10.0.0.0/8, 10.0.0.1/8, 10.0.0.0], x-kubernetes-validations: [{rule: isCIDR(self) && cidr(self) == cidr(self).masked()}]}
                  url: {type: string, maxLength: 40, example: ["https://a.example/x", "http://a.example", /path, a.example, "https://A.example:443"], x-kubernetes-validations: [{rule: "isURL(self) && url(self).getScheme() == 'https' && url(self).getHost() == 'a.example'"}]}
                  semver: {type: string, maxLength: 20, example: [1.2.3, 0.9.0, v1.2.3, "1.2"], x-kubernetes-validations: [{rule: "isSemver(self) && semver(self).major() > 0"}]}
                  label: {type: string, maxLength: 20, example: [a-b, a.b], x-kubernetes-validations: [{rule: "!format.dns1123Label().validate(self).hasValue()"}]}
                  sets: {type: array, maxItems: 3, items: {type: integer}, x-kubernetes-validations: [{rule: "sets.contains([0, 1, 2], self) && self.isSorted()"}]}

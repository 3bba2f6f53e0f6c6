// Makes keys and certificates. The library takes a while to load, so import `@ironherd/core/pki` on first use.

import "reflect-metadata";
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

/** Both in PEM. */
export interface KeyPair {
  certificate: string;
  key: string;
}

export type KeyAlgorithm = "RSA-2048" | "RSA-3072" | "RSA-4096" | "ECDSA-P256" | "ECDSA-P384";

const { subtle } = webcrypto;
const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const ecdsa = (namedCurve: string | undefined) => ({ name: "ECDSA", hash: "SHA-256", namedCurve });

/** Other machines' clocks may be behind ours. */
const BACKDATE_MS = 5 * 60_000;

export interface Terms {
  now: number;
  days: number;
  algorithm?: KeyAlgorithm;
}

async function newKeys(algorithm: KeyAlgorithm = "RSA-2048") {
  const size = algorithm.replace(/\D+/, "");
  const parameters = algorithm.startsWith("RSA")
    ? { ...RSA, modulusLength: Number(size), publicExponent: Uint8Array.of(1, 0, 1) }
    : ecdsa(`P-${size}`);
  const keys = (await subtle.generateKey(parameters, true, ["sign", "verify"])) as webcrypto.CryptoKeyPair;
  const secret = KeyObject.from(keys.privateKey);
  const key = secret.export({ format: "pem", type: secret.asymmetricKeyType === "rsa" ? "pkcs1" : "sec1" }).toString();
  return { publicKey: keys.publicKey, key };
}

async function signerOf(pem: string) {
  const jwk = createPrivateKey(pem).export({ format: "jwk" });
  const signingAlgorithm = jwk.kty === "RSA" ? RSA : ecdsa(jwk.crv);
  return { signingAlgorithm, signingKey: await subtle.importKey("jwk", jwk, signingAlgorithm, false, ["sign"]) };
}

/** Without an issuer, the certificate is self-signed. */
async function issue(
  subject: x509.JsonName,
  extensions: x509.Extension[],
  terms: Terms,
  issuer?: KeyPair,
): Promise<KeyPair> {
  const { publicKey, key } = await newKeys(terms.algorithm);
  const certificate = await x509.X509CertificateGenerator.create(
    {
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      subject,
      issuer: issuer ? new x509.X509Certificate(issuer.certificate).subjectName : subject,
      notBefore: new Date(terms.now - BACKDATE_MS),
      notAfter: new Date(terms.now + terms.days * 86_400_000),
      publicKey,
      extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(publicKey, false, webcrypto)],
      ...(await signerOf(issuer?.key ?? key)),
    },
    webcrypto,
  );
  return { certificate: `${certificate.toString("pem")}\n`, key };
}

const { digitalSignature, keyCertSign } = x509.KeyUsageFlags;

export function newAuthority(name: string, terms: Terms): Promise<KeyPair> {
  const extensions = [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign, true),
  ];
  return issue([{ CN: [name] }], extensions, terms);
}

export function newClient(issuer: KeyPair, who: { user: string; group?: string }, terms: Terms): Promise<KeyPair> {
  const subject = [...(who.group ? [{ O: [who.group] }] : []), { CN: [who.user] }] as x509.JsonName;
  const extensions = [
    new x509.KeyUsagesExtension(digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
  ];
  return issue(subject, extensions, terms, issuer);
}

export function newServer(issuer: KeyPair, hosts: readonly string[], terms: Terms): Promise<KeyPair> {
  const extensions = [
    new x509.KeyUsagesExtension(digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
  ];
  return issue([{ CN: ["server"] }], extensions, terms, issuer);
}

/** Keys for service accounts. `certificate` holds the public key. */
export async function newSigningKeys(algorithm: KeyAlgorithm | undefined): Promise<KeyPair> {
  const { publicKey, key } = await newKeys(algorithm);
  return { certificate: KeyObject.from(publicKey).export({ format: "pem", type: "spki" }).toString(), key };
}

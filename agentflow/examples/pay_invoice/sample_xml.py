"""Write a sample invoice as UBL or CII, with just what EN 16931 requires and a reviewer wants to see."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from html import escape

from .fields import NAMESPACES

BUYER = "Sample Company GmbH"


@dataclass(frozen=True)
class Supplier:
    name: str
    domain: str
    country: str
    currency: str
    tax_percent: int
    account: str


@dataclass(frozen=True)
class Item:
    name: str
    quantity: int
    price: str
    unit: str = "C62"  # UN/ECE's code for "one"

    @property
    def net(self) -> Decimal:
        return self.quantity * Decimal(self.price)


@dataclass(frozen=True)
class Sample:
    supplier: Supplier
    number: str
    days_old: int
    items: list[Item]
    days_to_pay: int = 30
    account: str | None = None  # If not the supplier's usual one
    overstated_by: Decimal = Decimal(0)
    is_credit_note: bool = False
    order: str | None = None

    @property
    def net(self) -> Decimal:
        return sum((item.net for item in self.items), Decimal(0))

    @property
    def tax(self) -> Decimal:
        return (self.net * self.supplier.tax_percent / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)

    @property
    def total(self) -> Decimal:
        return self.net + self.tax + self.overstated_by

    def dates(self, today: date) -> tuple[date, date]:
        """When it was issued, and when it is due."""
        issued = today - timedelta(days=self.days_old)
        return issued, issued + timedelta(days=self.days_to_pay)


def as_ubl(sample: Sample, today: date) -> bytes:
    seller = sample.supplier
    issued, due = sample.dates(today)
    root, code, quantity = ("CreditNote", 381, "Credited") if sample.is_credit_note else ("Invoice", 380, "Invoiced")
    due_date = "" if sample.is_credit_note else f"\n  <cbc:DueDate>{due}</cbc:DueDate>"
    order = (
        f"\n  <cac:OrderReference><cbc:ID>{escape(sample.order)}</cbc:ID></cac:OrderReference>" if sample.order else ""
    )
    currency = f'currencyID="{seller.currency}"'
    vat = "<cac:TaxScheme><cbc:ID>VAT</cbc:ID></cac:TaxScheme>"
    rate = f"<cbc:ID>S</cbc:ID><cbc:Percent>{seller.tax_percent}</cbc:Percent>{vat}"
    lines = "".join(
        f"""
  <cac:{root}Line>
    <cbc:ID>{position}</cbc:ID>
    <cbc:{quantity}Quantity unitCode="{item.unit}">{item.quantity}</cbc:{quantity}Quantity>
    <cbc:LineExtensionAmount {currency}>{item.net}</cbc:LineExtensionAmount>
    <cac:Item>
      <cbc:Name>{escape(item.name)}</cbc:Name>
      <cac:ClassifiedTaxCategory>{rate}</cac:ClassifiedTaxCategory>
    </cac:Item>
    <cac:Price><cbc:PriceAmount {currency}>{item.price}</cbc:PriceAmount></cac:Price>
  </cac:{root}Line>"""
        for position, item in enumerate(sample.items, start=1)
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<{root} xmlns="urn:oasis:names:specification:ubl:schema:xsd:{root}-2"
    xmlns:cac="{NAMESPACES["cac"]}"
    xmlns:cbc="{NAMESPACES["cbc"]}">
  <cbc:CustomizationID>urn:cen.eu:en16931:2017</cbc:CustomizationID>
  <cbc:ID>{escape(sample.number)}</cbc:ID>
  <cbc:IssueDate>{issued}</cbc:IssueDate>{due_date}
  <cbc:{root}TypeCode>{code}</cbc:{root}TypeCode>
  <cbc:Note>A sample, not a bill to pay.</cbc:Note>
  <cbc:DocumentCurrencyCode>{seller.currency}</cbc:DocumentCurrencyCode>{order}
  <cac:AccountingSupplierParty><cac:Party>
    <cac:PostalAddress>
      <cac:Country><cbc:IdentificationCode>{seller.country}</cbc:IdentificationCode></cac:Country>
    </cac:PostalAddress>
    <cac:PartyTaxScheme><cbc:CompanyID>{seller.country}123456789</cbc:CompanyID>{vat}</cac:PartyTaxScheme>
    <cac:PartyLegalEntity><cbc:RegistrationName>{escape(seller.name)}</cbc:RegistrationName></cac:PartyLegalEntity>
    <cac:Contact><cbc:ElectronicMail>billing@{seller.domain}.example</cbc:ElectronicMail></cac:Contact>
  </cac:Party></cac:AccountingSupplierParty>
  <cac:AccountingCustomerParty><cac:Party>
    <cac:PostalAddress>
      <cac:Country><cbc:IdentificationCode>DE</cbc:IdentificationCode></cac:Country>
    </cac:PostalAddress>
    <cac:PartyLegalEntity><cbc:RegistrationName>{BUYER}</cbc:RegistrationName></cac:PartyLegalEntity>
  </cac:Party></cac:AccountingCustomerParty>
  <cac:PaymentMeans>
    <cbc:PaymentMeansCode>30</cbc:PaymentMeansCode>
    <cbc:PaymentID>{escape(sample.number)}</cbc:PaymentID>
    <cac:PayeeFinancialAccount><cbc:ID>{sample.account or seller.account}</cbc:ID></cac:PayeeFinancialAccount>
  </cac:PaymentMeans>
  <cac:PaymentTerms><cbc:Note>Within {sample.days_to_pay} days.</cbc:Note></cac:PaymentTerms>
  <cac:TaxTotal>
    <cbc:TaxAmount {currency}>{sample.tax}</cbc:TaxAmount>
    <cac:TaxSubtotal>
      <cbc:TaxableAmount {currency}>{sample.net}</cbc:TaxableAmount>
      <cbc:TaxAmount {currency}>{sample.tax}</cbc:TaxAmount>
      <cac:TaxCategory>{rate}</cac:TaxCategory>
    </cac:TaxSubtotal>
  </cac:TaxTotal>
  <cac:LegalMonetaryTotal>
    <cbc:LineExtensionAmount {currency}>{sample.net}</cbc:LineExtensionAmount>
    <cbc:TaxExclusiveAmount {currency}>{sample.net}</cbc:TaxExclusiveAmount>
    <cbc:TaxInclusiveAmount {currency}>{sample.total}</cbc:TaxInclusiveAmount>
    <cbc:PayableAmount {currency}>{sample.total}</cbc:PayableAmount>
  </cac:LegalMonetaryTotal>{lines}
</{root}>
""".encode()


def as_cii(sample: Sample, today: date) -> bytes:
    seller, order = sample.supplier, ""
    if sample.order:
        number = f"<ram:IssuerAssignedID>{escape(sample.order)}</ram:IssuerAssignedID>"
        order = f"\n      <ram:BuyerOrderReferencedDocument>{number}</ram:BuyerOrderReferencedDocument>"
    issued, due = (f'<udt:DateTimeString format="102">{day:%Y%m%d}</udt:DateTimeString>' for day in sample.dates(today))
    lines = "".join(
        f"""
    <ram:IncludedSupplyChainTradeLineItem>
      <ram:AssociatedDocumentLineDocument><ram:LineID>{position}</ram:LineID></ram:AssociatedDocumentLineDocument>
      <ram:SpecifiedTradeProduct><ram:Name>{escape(item.name)}</ram:Name></ram:SpecifiedTradeProduct>
      <ram:SpecifiedLineTradeAgreement>
        <ram:NetPriceProductTradePrice><ram:ChargeAmount>{item.price}</ram:ChargeAmount></ram:NetPriceProductTradePrice>
      </ram:SpecifiedLineTradeAgreement>
      <ram:SpecifiedLineTradeDelivery>
        <ram:BilledQuantity unitCode="{item.unit}">{item.quantity}</ram:BilledQuantity>
      </ram:SpecifiedLineTradeDelivery>
      <ram:SpecifiedLineTradeSettlement>
        <ram:ApplicableTradeTax>
          <ram:TypeCode>VAT</ram:TypeCode>
          <ram:CategoryCode>S</ram:CategoryCode>
          <ram:RateApplicablePercent>{seller.tax_percent}</ram:RateApplicablePercent>
        </ram:ApplicableTradeTax>
        <ram:SpecifiedTradeSettlementLineMonetarySummation>
          <ram:LineTotalAmount>{item.net}</ram:LineTotalAmount>
        </ram:SpecifiedTradeSettlementLineMonetarySummation>
      </ram:SpecifiedLineTradeSettlement>
    </ram:IncludedSupplyChainTradeLineItem>"""
        for position, item in enumerate(sample.items, start=1)
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<rsm:CrossIndustryInvoice xmlns:rsm="{NAMESPACES["rsm"]}"
    xmlns:ram="{NAMESPACES["ram"]}"
    xmlns:udt="{NAMESPACES["udt"]}">
  <rsm:ExchangedDocumentContext>
    <ram:GuidelineSpecifiedDocumentContextParameter>
      <ram:ID>urn:cen.eu:en16931:2017</ram:ID>
    </ram:GuidelineSpecifiedDocumentContextParameter>
  </rsm:ExchangedDocumentContext>
  <rsm:ExchangedDocument>
    <ram:ID>{escape(sample.number)}</ram:ID>
    <ram:TypeCode>{381 if sample.is_credit_note else 380}</ram:TypeCode>
    <ram:IssueDateTime>{issued}</ram:IssueDateTime>
    <ram:IncludedNote><ram:Content>A sample, not a bill to pay.</ram:Content></ram:IncludedNote>
  </rsm:ExchangedDocument>
  <rsm:SupplyChainTradeTransaction>{lines}
    <ram:ApplicableHeaderTradeAgreement>
      <ram:SellerTradeParty>
        <ram:Name>{escape(seller.name)}</ram:Name>
        <ram:PostalTradeAddress><ram:CountryID>{seller.country}</ram:CountryID></ram:PostalTradeAddress>
        <ram:URIUniversalCommunication>
          <ram:URIID schemeID="EM">billing@{seller.domain}.example</ram:URIID>
        </ram:URIUniversalCommunication>
        <ram:SpecifiedTaxRegistration>
          <ram:ID schemeID="VA">{seller.country}123456789</ram:ID>
        </ram:SpecifiedTaxRegistration>
      </ram:SellerTradeParty>
      <ram:BuyerTradeParty>
        <ram:Name>{BUYER}</ram:Name>
        <ram:PostalTradeAddress><ram:CountryID>DE</ram:CountryID></ram:PostalTradeAddress>
      </ram:BuyerTradeParty>{order}
    </ram:ApplicableHeaderTradeAgreement>
    <ram:ApplicableHeaderTradeDelivery/>
    <ram:ApplicableHeaderTradeSettlement>
      <ram:PaymentReference>{escape(sample.number)}</ram:PaymentReference>
      <ram:InvoiceCurrencyCode>{seller.currency}</ram:InvoiceCurrencyCode>
      <ram:SpecifiedTradeSettlementPaymentMeans>
        <ram:TypeCode>30</ram:TypeCode>
        <ram:PayeePartyCreditorFinancialAccount>
          <ram:IBANID>{sample.account or seller.account}</ram:IBANID>
        </ram:PayeePartyCreditorFinancialAccount>
      </ram:SpecifiedTradeSettlementPaymentMeans>
      <ram:ApplicableTradeTax>
        <ram:CalculatedAmount>{sample.tax}</ram:CalculatedAmount>
        <ram:TypeCode>VAT</ram:TypeCode>
        <ram:BasisAmount>{sample.net}</ram:BasisAmount>
        <ram:CategoryCode>S</ram:CategoryCode>
        <ram:RateApplicablePercent>{seller.tax_percent}</ram:RateApplicablePercent>
      </ram:ApplicableTradeTax>
      <ram:SpecifiedTradePaymentTerms>
        <ram:DueDateDateTime>{due}</ram:DueDateDateTime>
      </ram:SpecifiedTradePaymentTerms>
      <ram:SpecifiedTradeSettlementHeaderMonetarySummation>
        <ram:LineTotalAmount>{sample.net}</ram:LineTotalAmount>
        <ram:TaxBasisTotalAmount>{sample.net}</ram:TaxBasisTotalAmount>
        <ram:TaxTotalAmount currencyID="{seller.currency}">{sample.tax}</ram:TaxTotalAmount>
        <ram:GrandTotalAmount>{sample.total}</ram:GrandTotalAmount>
        <ram:DuePayableAmount>{sample.total}</ram:DuePayableAmount>
      </ram:SpecifiedTradeSettlementHeaderMonetarySummation>
    </ram:ApplicableHeaderTradeSettlement>
  </rsm:SupplyChainTradeTransaction>
</rsm:CrossIndustryInvoice>
""".encode()

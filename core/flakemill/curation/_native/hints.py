"""What `redact` knows of the ways in which people write their details. Words are in their folded form."""

# Stands for a long dash, which may divide a number but, unlike a hyphen, never joins two words.
DASH = "\x1f"
# Arabic, Persian, nine scripts of India, Thai, Lao, Burmese and Khmer.
_ZEROS = [0x660, 0x6F0, *range(0x966, 0xDE6, 0x80), 0xE50, 0xED0, 0x1040, 0x17E0]
# The patterns see a text with these characters in their plain forms.
PLAIN_FORMS: dict[int, str] = {
    **{point: chr(point - 0xFEE0) for point in range(0xFF01, 0xFF5F)},
    **{zero + digit: str(digit) for zero in _ZEROS for digit in range(10)},
    **dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " "),
    **dict.fromkeys([0x2010, 0x2011, 0xFE63], "-"),
    **dict.fromkeys([0x200B, *range(0x2012, 0x2016), 0x2212, 0x30FC, 0xFE58, 0xFF70], DASH),
    **dict.fromkeys([0xAD, *range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x206A)], ""),
    0xFEFF: "",
}

# After these, an address is an email even if it could be code.
COMMON_ENDINGS = "com org net edu gov mil int info biz app dev xyz pro name email online site tech example"
# As in logo@2x.png, getty@tty1.service and x@layer.weight.
OTHER_ENDINGS = """
    png jpg jpeg gif svg webp js json css html txt pdf service socket
    transpose weight weights bias data grad real imag values shape matrix
"""
OBJECTS = "self cls this torch"
# Accounts on a server, which belong to no person, and commands that take one.
ACCOUNTS = "git hg svn"
LOGINS = "ssh sftp"
COPIERS = "scp rsync"

BEFORE_VERSIONS = """
    v ver versions release build firmware rev revision kernel linux driver update patch
    section sections chapter clause paragraph
"""

PHONE_WORDS = """
    tel tele tlf tlfn tfno telf tfn phone phones telephone cellphone hotline helpline landline fax
    telefax whatsapp viber mob telefon telefono telefone telefonos telefoon telefonu telefonnummer
    telefoonnummer rufnummer mobilnummer handynummer durchwahl fon celular movil cellulare telemovel puh
    puhelin telepon telp sdt đt thoai тел телефон телефона телефону факс моб τηλ τηλεφωνο
"""
# These have other meanings too, so the number after them has to be longer.
DOUBTFUL_PHONE_WORDS = """
    call calls called dial ring sms ph tf contact reach reached cell mobile mobil handy portable
    appelez llame llamar ligue chiama звоните
"""
# These may lie inside a run of letters, as their scripts have no spaces or attach particles.
ATTACHED_PHONE_WORDS = """
    电话 電話 手机 手機 传真 傳真 热线 熱線 致电 携帯 ファックス 전화 휴대폰 핸드폰 연락처 팩스 โทร
    هاتف جوال تلفن فاكس טלפון טל נייד פקס फोन फ़ोन मोबाइल दूरभाष
"""
PHONE_SIGNS = "☎☏✆℡📞📱"
# Before "number", these make it a phone's.
OWNERS = "my our his her your their"
# What may stand between such a word and the number.
FILLER_WORDS = """
    number numbers no nr num n is was me us him her them at on to or our my the free toll office work home
    numero nummer ist unter de du le au al es est e il номер по 번호 번호는 번호가 नंबर
"""

# National numbers that need no such word. "#" is a digit, "N" is 2 to 9, and "_" is a space, a dash or ".".
PHONE_SHAPES = """
    (###) ###_####|(###)###_####|(###)-###-####|###-###-####|###.###.####|N## N## ####|N## ###-####|
    N##/###-####|
    1_###_###_####|1 (###) ###_####|001_###_###_####|8 (###) ###-##-##|8_###_###-##-##|1N#-####-####
"""

# Each country with the length of its IBANs.
IBAN_LENGTHS = """
    AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 DK18 DO28 EE20
    EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30
    KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23
    PK24 PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26
    UA29 VA22 VG24 XK20 YE30
"""
